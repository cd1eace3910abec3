// Says where in a request's JSON a fault is.
#ifndef SERVER_KSERVE_JSON_POSITION_H_
#define SERVER_KSERVE_JSON_POSITION_H_

#include <simdjson.h>

#include <string>

namespace inlay::kserve {

// Such as "line 2, column 7". Both count from 1, and columns are bytes.
// `document` was being read from `text` when `error` came.
std::string PositionOf(simdjson::error_code error,
                       const simdjson::padded_string& text,
                       simdjson::ondemand::document& document);

}  // namespace inlay::kserve

#endif  // SERVER_KSERVE_JSON_POSITION_H_
