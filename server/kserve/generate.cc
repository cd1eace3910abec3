#include "server/kserve/generate.h"

#include "engine/tensor/status.h"
#include "server/http/event_stream.h"

namespace inlay::kserve {
namespace {

// Its other members are parameters too. The path says whether it streams.
GenerateQuery ReadEither(const JsonValue& body, bool streams) {
  GenerateQuery query{.streams = streams};
  query.AddStrings(kPromptsInput, {body[kPromptsInput].String()});
  for (const JsonValue& object : {body, body["parameters"]}) {
    for (const auto& [name, value] : object.Members()) {
      if ((name == "n" && value.Number(1) != 1) || name == "logprobs")
        value.Fail(
            Invalid("this route has no room for it; use /v1/completions"));
      if (name != "id" && name != "parameters" && name != kPromptsInput &&
          name != kStreamInput)
        query.Take(name, value);
    }
  }
  const std::string id =
      body["id"].exists()
          ? absl::StrCat(R"("id":)", JsonString(body["id"].String()), ",")
          : "";
  constexpr size_t kMaxIdBytes = 1024;  // Each event repeats it.
  if (id.size() > kMaxIdBytes) body["id"].Expected("under 1,000 bytes");
  query.write = [id, streams](const Generated& generated) {
    std::string json = absl::StrCat(
        "{", id, R"("model_name":)", JsonString(generated.model.name),
        R"(,"model_version":)", JsonString(generated.model.version),
        R"(,"text_output":)", JsonString(generated.choices[0].text), "}");
    if (!streams) return json;
    std::string event;
    AppendEvent(json, event);
    return event;
  };
  return query;
}

}  // namespace

GenerateQuery ReadGenerate(const JsonValue& body) {
  return ReadEither(body, /*streams=*/false);
}

GenerateQuery ReadGenerateStream(const JsonValue& body) {
  return ReadEither(body, /*streams=*/true);
}

}  // namespace inlay::kserve
