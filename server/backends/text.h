// A model that embeds or scores texts.
#ifndef SERVER_BACKENDS_TEXT_H_
#define SERVER_BACKENDS_TEXT_H_

#include <memory>

#include "engine/session.h"
#include "server/model/servable.h"
#include "server/model/text_model.h"

namespace inlay {

// Runs a short text through a session that has kTextOutput, and returns that
// output's width. It fails if the session needs an input that no text supplies.
absl::StatusOr<int64_t> TryText(const Session& session, const TextModel& model);

// If `model` has a problem, every request gets that as its error.
// `threads` is the size of the session's pool.
std::unique_ptr<Servable> ServeText(std::shared_ptr<const Session> session,
                                    std::shared_ptr<const TextModel> model,
                                    int threads);

}  // namespace inlay

#endif  // SERVER_BACKENDS_TEXT_H_
