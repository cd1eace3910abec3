// An admitted request, on its way through the engine's queue and back.
#ifndef SERVER_REQUEST_H_
#define SERVER_REQUEST_H_

#include "server/admission.h"
#include "server/infer_call.h"
#include "server/repository.h"

namespace inlay {

class Metrics;

// Returns at once. `call` is answered and counted later, from any thread.
// `metrics` must outlive `ticket`.
void SubmitRequest(InferCall& call, ModelHandle model, Admission::Ticket ticket,
                   Metrics& metrics);

}  // namespace inlay

#endif  // SERVER_REQUEST_H_
