#include "server/metrics/process_metrics.h"

#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "server/metrics/scrape.h"

namespace inlay {
namespace {

const double kStartTime =
    std::chrono::duration<double>(
        std::chrono::system_clock::now().time_since_epoch())
        .count();

void ScrapeStat(Scrape& scrape) {
  std::string line;
  std::getline(std::ifstream("/proc/self/stat"), line);
  // The second field is the program's name, which may hold anything.
  const std::vector<std::string> rest =
      absl::StrSplit(line.substr(line.rfind(')') + 1), ' ', absl::SkipEmpty());
  // `field` is numbered as in proc(5).
  const auto gauge = [&](const char* name, const char* help, size_t field,
                         int64_t unit) {
    int64_t value = 0;
    if (field - 3 < rest.size() && absl::SimpleAtoi(rest[field - 3], &value))
      scrape.Gauge(name, help, {}, value * unit);
  };
  gauge("threads", "Threads of the process.", 20, 1);
  gauge("virtual_memory_bytes", "Its address space.", 23, 1);
  gauge("resident_memory_bytes", "Its memory that is in RAM.", 24,
        sysconf(_SC_PAGESIZE));
}

void ScrapeDescriptors(Scrape& scrape) {
  std::error_code error;
  int64_t count = -1;  // One is for the listing itself.
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end;
       !error && entry != end; entry.increment(error))
    ++count;
  if (!error) scrape.Gauge("open_fds", "Its open file descriptors.", {}, count);
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  scrape.Gauge("max_fds", "The most that it may have.", {}, files.rlim_cur);
}

}  // namespace

std::vector<prometheus::MetricFamily> ProcessMetrics() {
  Scrape scrape("process_");
  scrape.Counter("cpu_seconds_total", "Its user and system CPU time.", {},
                 static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  scrape.Gauge("start_time_seconds", "When it started, in Unix time.", {},
               kStartTime);
  ScrapeStat(scrape);
  ScrapeDescriptors(scrape);
  return std::move(scrape).Finish();
}

}  // namespace inlay
