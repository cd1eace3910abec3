#include "server/hub/blob.h"

#include <openssl/evp.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <memory>
#include <thread>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "engine/tensor/status.h"
#include "server/base/log.h"

namespace inlay::hub {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

// A bar on a terminal, and otherwise a line in the log now and then.
class ProgressBar {
 public:
  explicit ProgressBar(const std::string& name) : name_(name) {}
  ProgressBar(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (is_drawn_) std::fputs("\r\x1b[K", stderr);
  }

  void Show(int64_t bytes, int64_t total) {
    constexpr std::chrono::milliseconds kFrame{100};
    constexpr std::chrono::seconds kLogInterval{10};
    constexpr int64_t kWidth = 30;
    constexpr double kMegabyte = 1e6;
    constexpr int64_t kLeastShown = 100'000;  // Less takes no time.
    if (Clock::now() < next_ || total < std::max(bytes, kLeastShown)) return;
    next_ = Clock::now() + (is_terminal_ ? kFrame : kLogInterval);
    const std::string amount = absl::StrFormat(
        "%.1f of %.1f MB", static_cast<double>(bytes) / kMegabyte,
        static_cast<double>(total) / kMegabyte);
    if (!is_terminal_)
      return Log(LogLevel::kInfo, "downloading",
                 {{"file", name_}, {"done", amount}});
    absl::FPrintF(stderr, "\r%s [%-*s] %s\x1b[K", name_, kWidth,
                  std::string(bytes * kWidth / total, '#'), amount);
    is_drawn_ = true;
  }

 private:
  const std::string& name_;
  const bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  bool is_drawn_ = false;
  Clock::time_point next_;
};

int64_t SizeOrZero(const fs::path& file) {
  std::error_code error;
  const uintmax_t size = fs::file_size(file, error);
  return error ? 0 : static_cast<int64_t>(size);
}

absl::Status Verify(const fs::path& file, const std::string& checksum) {
  constexpr size_t kSha256Digits = 64;
  const bool is_large = checksum.size() == kSha256Digits;
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(
      EVP_MD_CTX_new(), EVP_MD_CTX_free);
  EVP_DigestInit(hash.get(), is_large ? EVP_sha256() : EVP_sha1());
  if (!is_large) {
    const std::string header = absl::StrCat("blob ", SizeOrZero(file));
    EVP_DigestUpdate(hash.get(), header.c_str(), header.size() + 1);
  }
  std::ifstream input(file, std::ios::binary);
  std::string block(size_t{256} << 10, '\0');
  while (input.read(block.data(), std::ssize(block)).gcount() > 0)
    EVP_DigestUpdate(hash.get(), block.data(), input.gcount());
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  EVP_DigestFinal(hash.get(), digest, &size);
  if (absl::BytesToHexString({reinterpret_cast<char*>(digest), size}) ==
      checksum)
    return absl::OkStatus();
  return absl::DataLossError("what came does not have the hub's checksum");
}

absl::Status Complete(const Blob& blob, const fs::path& partial,
                      Transfers& transfers) {
  // In a row that get no further than any before.
  constexpr int kMaxFailures = 3;
  ProgressBar bar(blob.shown);
  int64_t furthest = SizeOrZero(partial);
  for (int failures = 0;;) {
    absl::Status status = transfers.Download(
        blob.url, partial,
        [&](int64_t bytes, int64_t total) { bar.Show(bytes, total); });
    if (status.ok()) status = Verify(partial, blob.path.filename());
    if (!absl::IsUnavailable(status) && !absl::IsDataLoss(status))
      return status;
    std::error_code ignored;
    if (absl::IsDataLoss(status)) fs::remove(partial, ignored);
    failures = SizeOrZero(partial) > furthest ? 0 : failures + 1;
    furthest = std::max(furthest, SizeOrZero(partial));
    if (failures == kMaxFailures) return status;
    if (absl::IsUnavailable(status))
      std::this_thread::sleep_for(std::chrono::seconds(failures));
  }
}

}  // namespace

absl::Status DownloadBlob(const Blob& blob, Transfers& transfers) {
  std::error_code error;
  if (fs::exists(blob.path, error)) return absl::OkStatus();
  for (const fs::path& folder :
       {blob.path.parent_path(), blob.lock.parent_path()}) {
    fs::create_directories(folder, error);
    if (error)
      return absl::ErrnoToStatus(error.value(), folder.string() + " (HF_HOME)");
  }
  const std::unique_ptr<FILE, int (*)(FILE*)> lock(
      std::fopen(blob.lock.c_str(), "ae"), std::fclose);
  if (!lock) return absl::ErrnoToStatus(errno, blob.lock.string());
  if (flock(fileno(lock.get()), LOCK_EX | LOCK_NB) != 0 &&
      errno == EWOULDBLOCK) {
    Log(LogLevel::kInfo, "waiting for another program's download",
        {{"file", blob.shown}});
    flock(fileno(lock.get()), LOCK_EX);
  }
  if (fs::exists(blob.path, error)) return absl::OkStatus();
  const fs::path partial = blob.path.string() + ".incomplete";
  INLAY_RETURN_IF_ERROR(Complete(blob, partial, transfers));
  fs::rename(partial, blob.path, error);
  return absl::ErrnoToStatus(error.value(), blob.path.string());
}

}  // namespace inlay::hub
