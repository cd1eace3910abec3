// Triton's generate extension, for a model that generates text.
#ifndef SERVER_KSERVE_GENERATE_H_
#define SERVER_KSERVE_GENERATE_H_

#include "server/text_api/generate_call.h"

namespace inlay::kserve {

GenerateQuery ReadGenerate(const JsonValue& body);
GenerateQuery ReadGenerateStream(const JsonValue& body);

}  // namespace inlay::kserve

#endif  // SERVER_KSERVE_GENERATE_H_
