// What an invocation asks of each of its jobs in the engine.
#ifndef SERVER_BACKENDS_JOB_OPTIONS_H_
#define SERVER_BACKENDS_JOB_OPTIONS_H_

#include "engine/run/run_options.h"
#include "server/model/servable.h"

namespace inlay {

// With its deadline, its stop and its priority.
RunOptions OptionsFor(const Invocation& call);

// The names that a trace gives to a job's Begin, and to its commands.
struct JobPhases {
  const char* preparing;  // Null if that is trivial.
  const char* computing = "compute";
};

// Likewise, and if it is traced, its jobs add their phases to its span.
RunOptions OptionsFor(const Invocation& call, JobPhases phases);

void AddJobPhases(const JobTimes& times, JobPhases phases, Span& span);

}  // namespace inlay

#endif  // SERVER_BACKENDS_JOB_OPTIONS_H_
