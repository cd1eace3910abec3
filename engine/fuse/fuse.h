// Fusion: doing the same work in fewer passes over memory.
#ifndef ENGINE_FUSE_FUSE_H_
#define ENGINE_FUSE_FUSE_H_

#include "engine/lower/program.h"

namespace inlay {

// Matches steps, never operator names, so it serves every exporter and format.
// A match that fails leaves the steps as they were. Also removes dead steps.
void Fuse(Program& program);

}  // namespace inlay

#endif  // ENGINE_FUSE_FUSE_H_
