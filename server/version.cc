#include "server/version.h"

namespace inlay {

const char* ServerVersion() { return INLAY_VERSION; }

}  // namespace inlay
