// The counters that Triton's dashboards and autoscalers read.
#ifndef SERVER_TRITON_METRICS_H_
#define SERVER_TRITON_METRICS_H_

#include <map>
#include <string>
#include <vector>

#include "server/repository.h"
#include "server/scrape.h"

namespace inlay {

std::vector<prometheus::MetricFamily> TritonMetrics(
    const std::map<std::string, ModelStatus>& index);

}  // namespace inlay

#endif  // SERVER_TRITON_METRICS_H_
