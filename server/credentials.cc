#include "server/credentials.h"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "engine/tensor/status.h"
#include "server/text_file.h"

namespace inlay {
namespace {

// A system's whole bundle of authorities is a fifth of this.
constexpr size_t kMaxFileBytes = 1 << 20;
// gRPC allows a call 8 KiB of headers in all.
constexpr size_t kMaxTokenBytes = 4096;

template <auto kFree>
struct Freer {
  void operator()(auto* object) const { kFree(object); }
};
template <typename T, auto kFree>
using Owned = std::unique_ptr<T, Freer<kFree>>;
using Certificate = Owned<X509, X509_free>;

absl::StatusOr<std::string> ReadNamed(const std::string& path) {
  absl::StatusOr<std::string> text = ReadText(path, kMaxFileBytes);
  return text.ok() ? text : Annotate(text.status(), path);
}

Owned<BIO, BIO_free> Reader(const std::string& text) {
  return Owned<BIO, BIO_free>(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

// Keeps OpenSSL from asking at the terminal.
int NoPassword(char*, int, int, void*) { return -1; }

// Returns the first, having checked them all.
absl::StatusOr<Certificate> ParseCertificates(const std::string& text,
                                              const std::string& path) {
  const auto reader = Reader(text);
  const auto next = [&] {
    return Certificate(
        PEM_read_bio_X509(reader.get(), nullptr, NoPassword, nullptr));
  };
  Certificate first = next();
  while (first && next()) {
  }
  const bool at_end =
      ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  if (!at_end) return Invalid(path, ": a certificate in it is damaged");
  if (!first) return Invalid(path, ": it holds no certificate in PEM form");
  return first;
}

absl::Status CheckKey(const std::string& text, const X509& certificate,
                      const TlsFiles& paths) {
  const Owned<EVP_PKEY, EVP_PKEY_free> key(PEM_read_bio_PrivateKey(
      Reader(text).get(), nullptr, NoPassword, nullptr));
  const bool matches =
      key && X509_check_private_key(&certificate, key.get()) == 1;
  ERR_clear_error();
  if (matches) return absl::OkStatus();
  return key ? Invalid(paths.key,
                       ": it is not the key of the first certificate in ",
                       paths.certificate)
             : Invalid(paths.key,
                       ": it holds no unencrypted private key in PEM form");
}

}  // namespace

absl::StatusOr<TlsFiles> ReadTlsFiles(const TlsFiles& paths) {
  TlsFiles texts;
  if (!paths.certificate.empty()) {
    INLAY_ASSIGN_OR_RETURN(texts.certificate, ReadNamed(paths.certificate));
    INLAY_ASSIGN_OR_RETURN(
        const Certificate own,
        ParseCertificates(texts.certificate, paths.certificate));
    INLAY_ASSIGN_OR_RETURN(texts.key, ReadNamed(paths.key));
    INLAY_RETURN_IF_ERROR(CheckKey(texts.key, *own, paths));
  }
  if (!paths.authorities.empty()) {
    INLAY_ASSIGN_OR_RETURN(texts.authorities, ReadNamed(paths.authorities));
    INLAY_RETURN_IF_ERROR(
        ParseCertificates(texts.authorities, paths.authorities).status());
  }
  return texts;
}

absl::StatusOr<std::string> ReadToken(const std::string& path) {
  if (path.empty()) return "";
  INLAY_ASSIGN_OR_RETURN(std::string token, ReadNamed(path));
  absl::StripAsciiWhitespace(&token);
  if (token.empty()) return Invalid(path, ": it holds no token");
  if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
    return Invalid(path,
                   ": expected a token of printable ASCII, on one line and "
                   "with no spaces");
  }
  if (token.size() > kMaxTokenBytes) {
    return Invalid(path, ": the token is over ", kMaxTokenBytes, " bytes");
  }
  return token;
}

bool BearsToken(absl::string_view header, absl::string_view token) {
  constexpr absl::string_view kScheme = "bearer ";
  if (!absl::StartsWithIgnoreCase(header, kScheme)) return false;
  const absl::string_view given =
      absl::StripAsciiWhitespace(header.substr(kScheme.size()));
  return given.size() == token.size() &&
         CRYPTO_memcmp(given.data(), token.data(), token.size()) == 0;
}

}  // namespace inlay
