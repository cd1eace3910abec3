// A model that is one graph, which the engine runs once for each request.
#ifndef SERVER_BACKENDS_GRAPH_H_
#define SERVER_BACKENDS_GRAPH_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/session.h"
#include "server/backends/backend.h"
#include "server/model/servable.h"

namespace inlay {

// Loads `path` with the source's settings, and logs what is worth knowing.
absl::StatusOr<std::shared_ptr<const Session>> LoadSession(
    const ModelSource& source, const std::string& path,
    const ReadOptions& options = {});

// What every servable that runs one session has in common.
class SessionServable : public Servable {
 public:
  const Signature& signature() const final { return signature_; }

  int64_t weight_bytes() const final { return session_->weight_bytes(); }
  CacheStats cache_stats() const final { return session_->cache_stats(); }
  std::shared_ptr<const Profiler> StartProfile() const final {
    return session_->StartProfile();
  }
  void SaveCaches() const final { session_->KeepShapes(); }

 protected:
  SessionServable(std::shared_ptr<const Session> session, Signature signature)
      : session_(std::move(session)), signature_(std::move(signature)) {}

  const Session& session() const { return *session_; }

 private:
  const std::shared_ptr<const Session> session_;
  const Signature signature_;
};

// The last of a session's inputs and outputs, which its clients are not to see.
struct HiddenTensors {
  std::vector<NamedTensor> inputs;  // With the values to give them.
  size_t outputs = 0;
};

// A session that has state can hide nothing.
std::unique_ptr<Servable> ServeTensors(std::shared_ptr<const Session> session,
                                       HiddenTensors hidden = {});

}  // namespace inlay

#endif  // SERVER_BACKENDS_GRAPH_H_
