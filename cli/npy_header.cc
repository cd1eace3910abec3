#include "cli/npy_header.h"

#include <optional>
#include <type_traits>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "engine/tensor/types.h"

namespace inlay::cli {
namespace {

constexpr char kNumbersOnly[] =
    "; only booleans, integers and floats of up to 64 bits can be read";

// A dtype string without its byte order: "f4", "i8", "b1".
std::string TypeCode(DataType type) {
  const bool is_signed =
      VisitType(type, []<typename T>(T) { return std::is_signed_v<T>; });
  const char* kind = "b";
  if (IsFloat(type)) kind = "f";
  if (IsInteger(type)) kind = is_signed ? "i" : "u";
  return absl::StrCat(kind, SizeOf(type));
}

absl::StatusOr<DataType> TypeFromDescr(absl::string_view descr) {
  const absl::string_view code =
      descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  for (int i = 0; i < kDataTypeCount; ++i) {
    const auto type = static_cast<DataType>(i);
    if (type != DataType::kBFloat16 && type != DataType::kString &&
        code == TypeCode(type))
      return type;
  }
  return Unsupported("the array holds ",
                     code == "O" ? "pickled Python objects"
                                 : absl::StrCat("dtype ", Quote(descr)),
                     kNumbersOnly);
}

// Reads the few Python literals that a header holds.
class Parser {
 public:
  explicit Parser(absl::string_view text) : rest_(text) {}

  absl::StatusOr<NpyHeader> Parse() {
    INLAY_RETURN_IF_ERROR(Expect("{"));
    while (!Accept("}")) {
      INLAY_RETURN_IF_ERROR(ParseEntry());
      if (!Accept(",")) {
        INLAY_RETURN_IF_ERROR(Expect("}"));
        break;
      }
    }
    if (!absl::StripAsciiWhitespace(rest_).empty()) return Error("its end");
    if (!descr_ || !fortran_order_ || !shape_) {
      return Invalid("the header lacks 'descr', 'fortran_order' or 'shape'");
    }
    INLAY_ASSIGN_OR_RETURN(const DataType type, TypeFromDescr(*descr_));
    return NpyHeader{.type = type,
                     .shape = *shape_,
                     .big_endian = descr_->front() == '>',
                     .fortran_order = *fortran_order_};
  }

 private:
  absl::Status ParseEntry() {
    INLAY_ASSIGN_OR_RETURN(const absl::string_view key, ParseString());
    INLAY_RETURN_IF_ERROR(Expect(":"));
    if (key == "descr") {
      if (Accept("[")) {
        return Unsupported("the array is structured", kNumbersOnly);
      }
      INLAY_ASSIGN_OR_RETURN(descr_, ParseString());
    } else if (key == "fortran_order") {
      fortran_order_ = Accept("True");
      if (!*fortran_order_ && !Accept("False")) return Error("True or False");
    } else if (key == "shape") {
      INLAY_ASSIGN_OR_RETURN(shape_, ParseShape());
    } else {
      return Invalid("the header has the unknown key ", Quote(key));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<absl::string_view> ParseString() {
    for (const char* quote : {"'", "\""}) {
      if (!Accept(quote)) continue;
      const absl::string_view value = rest_.substr(0, rest_.find(quote));
      rest_.remove_prefix(value.size());
      INLAY_RETURN_IF_ERROR(Expect(quote));
      return value;
    }
    return Error("a string");
  }

  absl::StatusOr<Shape> ParseShape() {
    Shape shape;
    INLAY_RETURN_IF_ERROR(Expect("("));
    while (!Accept(")")) {
      const absl::string_view digits =
          rest_.substr(0, rest_.find_first_not_of("0123456789"));
      if (!absl::SimpleAtoi(digits, &shape.emplace_back())) {
        return Error("a size");
      }
      rest_.remove_prefix(digits.size());
      Accept("L");  // Python 2 marked long integers so.
      if (!Accept(",")) {
        INLAY_RETURN_IF_ERROR(Expect(")"));
        break;
      }
    }
    return shape;
  }

  // Skips white space, and then `token` if it is next.
  bool Accept(absl::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  absl::Status Expect(absl::string_view token) {
    return Accept(token) ? absl::OkStatus() : Error(token);
  }

  absl::Status Error(absl::string_view expected) const {
    return Invalid("damaged header: expected ", expected, ", got ",
                   Quote(Abridge(rest_, 20)));
  }

  absl::string_view rest_;
  std::optional<absl::string_view> descr_;
  std::optional<bool> fortran_order_;
  std::optional<Shape> shape_;
};

}  // namespace

absl::StatusOr<NpyHeader> ParseNpyHeader(absl::string_view text) {
  return Parser(text).Parse();
}

std::string FormatNpyHeader(DataType type, IntSpan shape, size_t string_width) {
  const std::string descr =
      type == DataType::kString
          ? absl::StrCat("|S", string_width)
          : absl::StrCat(SizeOf(type) == 1 ? "|" : "<", TypeCode(type));
  return absl::StrCat(
      "{'descr': '", descr, "', 'fortran_order': False, 'shape': (",
      absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "", "), }");
}

}  // namespace inlay::cli
