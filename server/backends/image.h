// Models that take images' files. Each image is decoded on the pool, a
// millisecond at a time, so that a large one holds up nothing else.
#ifndef SERVER_BACKENDS_IMAGE_H_
#define SERVER_BACKENDS_IMAGE_H_
#include <memory>

#include "engine/formats/hugging_face/text_settings.h"
#include "engine/image/preprocessing.h"
#include "engine/session.h"
#include "server/backends/backend.h"

namespace inlay {

// `session` takes kPixelInput, and gives kLogitsOutput. Fails unless it does so
// for an image that has had those steps, with a logit for each of the labels in
// `settings`.
absl::StatusOr<std::unique_ptr<Servable>> ServeImageClassifier(
    const ModelSource& source, std::shared_ptr<const Session> session,
    const image::Preprocessing& steps, const TextSettings& settings);

}  // namespace inlay

#endif  // SERVER_BACKENDS_IMAGE_H_
