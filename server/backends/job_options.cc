#include "server/backends/job_options.h"

#include "server/model/span.h"

namespace inlay {

RunOptions OptionsFor(const Invocation& call) {
  return {.deadline = call.deadline(),
          .stop = call.stop(),
          .priority = call.priority()};
}

RunOptions OptionsFor(const Invocation& call, JobPhases phases) {
  RunOptions options = OptionsFor(call);
  if (Span* span = call.span()) {
    options.report_times = [span, phases](const JobTimes& times) {
      AddJobPhases(times, phases, *span);
    };
  }
  return options;
}

// A model of several segments plans between its commands, but is shown as if it
// had planned first.
void AddJobPhases(const JobTimes& times, JobPhases phases, Span& span) {
  if (phases.preparing != nullptr)
    span.AddPhase(phases.preparing, times.begun, times.prepared);
  if (!times.planning) return;
  const Span::Clock::time_point planned = times.prepared + *times.planning;
  span.AddPhase("plan", times.prepared, planned);
  span.AddPhase(phases.computing, planned, times.ended);
}

}  // namespace inlay
