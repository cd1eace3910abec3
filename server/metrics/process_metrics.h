// The process_ metrics that Prometheus's client libraries all give.
#ifndef SERVER_METRICS_PROCESS_METRICS_H_
#define SERVER_METRICS_PROCESS_METRICS_H_

#include <prometheus/metric_family.h>

#include <vector>

namespace inlay {

// Those that /proc does not give just now are left out.
std::vector<prometheus::MetricFamily> ProcessMetrics();

}  // namespace inlay

#endif  // SERVER_METRICS_PROCESS_METRICS_H_
