#include "server/grpc/http2.h"

#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <new>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "server/grpc/connection_timers.h"
#include "server/grpc/frame_output.h"
#include "server/net/connection.h"
#include "server/service/service.h"

namespace inlay {
namespace {

namespace asio = boost::asio;
using Clock = Http2Stream::Clock;

// On one connection. A client keeps further calls until one ends.
constexpr uint32_t kMaxStreams = 4096;
constexpr size_t kFrameHeaderBytes = 9;
// In either direction. nghttp2 sets aside room for the longest that it has met.
constexpr uint32_t kMaxFrameBytes = 64 << 10;
// A client that does not read is not read either, once this many frames wait.
constexpr size_t kMaxQueuedFrames = 256;
// So that it cannot pass that far.
constexpr size_t kBlockedReadBytes = 16 << 10;
// Frames are gathered until the next could overfill one write.
constexpr size_t kGatheredBytes =
    ServerConnection::kWriteBytes - 2 * kMaxFrameBytes;
// Each alarm looks at all of a connection's streams.
constexpr std::chrono::milliseconds kAlarmResolution{5};

// Its answer is thus told from that to the ping of AskToLeave.
constexpr uint8_t kKeepAlivePing[8] = {1};

absl::string_view ViewOf(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// nghttp2 copies the names and values.
template <typename Fields>
absl::InlinedVector<nghttp2_nv, 6> ToNghttp2(const Fields& fields) {
  const auto bytes = [](absl::string_view text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  absl::InlinedVector<nghttp2_nv, 6> list;
  for (const auto& [name, value] : fields)
    list.push_back({bytes(name), bytes(value), absl::string_view(name).size(),
                    value.size(), NGHTTP2_NV_FLAG_NONE});
  return list;
}

constexpr size_t kLeastTurnBytes = 4 << 10;

// How much to read next, after `bytes` of at most `most` took `time`. A byte of
// tiny calls costs a thousand times a byte of a large one, and other
// connections should wait only about a millisecond.
size_t NextTurnBytes(size_t most, size_t bytes,
                     std::chrono::duration<double, std::milli> time) {
  constexpr double kMostGrowth = 8;
  if (bytes < most && time.count() < 1) return most;
  const double wanted =
      static_cast<double>(bytes) * std::min(1 / time.count(), kMostGrowth);
  return std::clamp(static_cast<size_t>(wanted), kLeastTurnBytes,
                    ServerConnection::kReadBytes);
}

}  // namespace

// One connection. Only its thread uses it.
class Http2Session : public std::enable_shared_from_this<Http2Session> {
 public:
  Http2Session(std::shared_ptr<ServerConnection> connection,
               std::shared_ptr<const Http2Options> options,
               std::shared_ptr<ClientAccount> client)
      : connection_(std::move(connection)),
        options_(std::move(options)),
        client_(std::move(client)),
        library_(NewLibrarySession(), nghttp2_session_del) {}

  // It always ends in an exception, or in a fault of the client's.
  static asio::awaitable<void> Run(std::shared_ptr<Http2Session> self) {
    const absl::Cleanup end = [&self] { self->End(); };
    self->Greet();
    nghttp2_session* library = self->library_.get();
    size_t turn_bytes = kLeastTurnBytes;
    while (true) {
      while (self->blocked_ && nghttp2_session_get_outbound_queue_size(
                                   library) > kMaxQueuedFrames) {
        co_await self->connection_->Writable();
        self->Flush();
        if (self->connection_->closed()) co_return;
      }
      const absl::string_view bytes = co_await self->connection_->Read(
          self->blocked_ ? std::min(kBlockedReadBytes, turn_bytes)
                         : turn_bytes);
      const Clock::time_point start = Clock::now();
      self->timers_.NoteHeard(start);
      if (nghttp2_session_mem_recv(
              library, reinterpret_cast<const uint8_t*>(bytes.data()),
              bytes.size()) < 0)
        co_return;
      turn_bytes =
          NextTurnBytes(turn_bytes, bytes.size(), Clock::now() - start);
      if (!self->blocked_) self->Flush();
    }
  }

 private:
  friend class Http2Stream;
  using Stream = std::shared_ptr<Http2Stream>;

  // Lets nghttp2 call a method. An exception must not pass through C.
  template <auto kMethod>
  static auto Callback() {
    return []<typename Result, typename... Arguments>(
               Result (Http2Session::*)(Arguments...)) {
      return +[](nghttp2_session*, Arguments... arguments,
                 void* self) -> Result {
        try {
          return (static_cast<Http2Session*>(self)->*kMethod)(arguments...);
        } catch (const std::bad_alloc&) {
          return NGHTTP2_ERR_CALLBACK_FAILURE;
        }
      };
    }(kMethod);
  }

  nghttp2_session* NewLibrarySession() {
    nghttp2_session_callbacks* callbacks = nullptr;
    nghttp2_option* option = nullptr;
    const absl::Cleanup free = [&] {
      nghttp2_session_callbacks_del(callbacks);
      nghttp2_option_del(option);
    };
    if (nghttp2_session_callbacks_new(&callbacks) != 0 ||
        nghttp2_option_new(&option) != 0)
      throw std::bad_alloc();
    nghttp2_session_callbacks_set_on_begin_headers_callback(
        callbacks, Callback<&Http2Session::OnBeginHeaders>());
    nghttp2_session_callbacks_set_on_header_callback(
        callbacks, Callback<&Http2Session::OnHeader>());
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(
        callbacks, Callback<&Http2Session::OnChunk>());
    nghttp2_session_callbacks_set_on_frame_recv_callback(
        callbacks, Callback<&Http2Session::OnFrame>());
    nghttp2_session_callbacks_set_data_source_read_length_callback(
        callbacks, Callback<&Http2Session::DataFrameBytes>());
    nghttp2_session_callbacks_set_send_data_callback(
        callbacks, Callback<&Http2Session::WriteData>());
    nghttp2_session_callbacks_set_on_frame_send_callback(
        callbacks, Callback<&Http2Session::OnFrameSent>());
    nghttp2_session_callbacks_set_on_stream_close_callback(
        callbacks, Callback<&Http2Session::OnStreamClosed>());
    nghttp2_option_set_no_auto_window_update(option, 1);
    nghttp2_option_set_no_closed_streams(option, 1);
    // gRPC's clients send metadata as it is given, and its servers accept that.
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(option, 1);
    // A client under overload cancels thousands of calls a second, and a call
    // that is cancelled costs no more than one that is not.
    constexpr uint64_t kNoLimit = UINT32_MAX;
    nghttp2_option_set_stream_reset_rate_limit(option, kNoLimit, kNoLimit);
    nghttp2_session* session = nullptr;
    if (nghttp2_session_server_new2(&session, callbacks, this, option) != 0)
      throw std::bad_alloc();
    return session;
  }

  void Greet() {
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kMaxStreams},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, kMaxHeaderBytes},
        {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, kMaxFrameBytes},
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, 1},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE,
         static_cast<uint32_t>(options_->window_bytes)}};
    nghttp2_submit_settings(library_.get(), NGHTTP2_FLAG_NONE, settings,
                            std::size(settings));
    // Only the streams' windows bound a client, so none can hold up another.
    nghttp2_session_set_local_window_size(library_.get(), NGHTTP2_FLAG_NONE, 0,
                                          NGHTTP2_MAX_WINDOW_SIZE / 2);
    connection_->set_on_stop([this] {
      for (const Stream& stream : AllStreams()) stream->OnServerStop();
      AskToLeave();
    });
    ObeyTimers(Clock::now());
    Flush();
  }

  void End() {
    connection_->set_on_stop(nullptr);
    connection_->Close();
    timer_.cancel();
    for (const Stream& stream : AllStreams()) stream->Close();
    // Each stream owns this.
    streams_.clear();
    all_sent_.clear();
  }

  // The first GOAWAY refuses no call. The ping's answer shows that the client
  // has seen it, and so that no more are on their way: see RFC 9113, 6.8.
  void AskToLeave() {
    if (std::exchange(leaving_, true)) return;
    nghttp2_submit_shutdown_notice(library_.get());
    Flush();  // nghttp2 would send the ping first.
    nghttp2_submit_ping(library_.get(), NGHTTP2_FLAG_NONE, nullptr);
    FlushSoon();
  }

  // What nghttp2 calls as it reads.

  int OnBeginHeaders(const nghttp2_frame*) {
    headers_.Clear();
    return 0;
  }

  int OnHeader(const nghttp2_frame*, const uint8_t* name, size_t name_size,
               const uint8_t* value, size_t value_size, uint8_t) {
    if (headers_.bytes() + name_size + value_size > kMaxHeaderBytes)
      return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;  // It resets the stream.
    headers_.Add(ViewOf(name, name_size),
                 absl::StripAsciiWhitespace(ViewOf(value, value_size)));
    return 0;
  }

  int OnChunk(uint8_t, int32_t id, const uint8_t* bytes, size_t size) {
    nghttp2_session_consume_connection(library_.get(), size);
    if (Http2Stream* stream = Find(id)) stream->OnData(ViewOf(bytes, size));
    return 0;
  }

  int OnFrame(const nghttp2_frame* frame) {
    const auto& [length, id, type, flags, reserved] = frame->hd;
    if (type == NGHTTP2_PING && (flags & NGHTTP2_FLAG_ACK) && leaving_ &&
        frame->ping.opaque_data[0] != kKeepAlivePing[0] &&
        !std::exchange(left_, true)) {
      nghttp2_submit_goaway(
          library_.get(), NGHTTP2_FLAG_NONE,
          nghttp2_session_get_last_proc_stream_id(library_.get()),
          NGHTTP2_NO_ERROR, nullptr, 0);
    }
    if (type != NGHTTP2_HEADERS && type != NGHTTP2_DATA) return 0;
    if (type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
      const Stream stream = streams_[id] = options_->open(headers_);
      stream->session_ = shared_from_this();
      stream->id_ = id;
      ReportActivity();
      stream->OnOpen(headers_);
    }
    if (!(flags & NGHTTP2_FLAG_END_STREAM)) return 0;
    if (Http2Stream* stream = Find(id)) stream->OnDataEnd();
    return 0;
  }

  int OnStreamClosed(int32_t id, uint32_t) {
    if (const auto closed = streams_.extract(id)) closed.mapped()->Close();
    ReportActivity();
    return 0;
  }

  // What it calls as it writes.

  // nghttp2 applies the client's limits to the result.
  ssize_t DataFrameBytes(uint8_t, int32_t id, int32_t, int32_t, uint32_t) {
    const Http2Stream* stream = Find(id);
    return std::clamp<size_t>(stream ? stream->unsent_bytes_ : 0, 1,
                              kMaxFrameBytes);
  }

  ssize_t OfferData(int32_t id, uint8_t*, size_t most, uint32_t* flags,
                    nghttp2_data_source*) {
    const Http2Stream* stream = Find(id);
    if (stream == nullptr || (stream->unsent_bytes_ == 0 && !stream->trailers_))
      return NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (stream->trailers_ && stream->unsent_bytes_ <= most) {
      *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
      const auto fields = ToNghttp2(*stream->trailers_);
      nghttp2_submit_trailer(library_.get(), id, fields.data(), fields.size());
    }
    return static_cast<ssize_t>(std::min(most, stream->unsent_bytes_));
  }

  int WriteData(nghttp2_frame* frame, const uint8_t* header, size_t size,
                nghttp2_data_source*) {
    const Stream& stream = streams_.at(frame->hd.stream_id);
    output_.Copy(ViewOf(header, kFrameHeaderBytes));
    stream->TakeUnsent(size);
    if (stream->unsent_.empty() && !stream->trailers_)
      all_sent_.push_back(stream);
    return output_.size() < kGatheredBytes ? 0 : NGHTTP2_ERR_PAUSE;
  }

  // A client that is still sending a request that has been answered should
  // stop: see RFC 9113, 8.1.
  int OnFrameSent(const nghttp2_frame* frame) {
    const int32_t id = frame->hd.stream_id;
    if (frame->hd.type == NGHTTP2_HEADERS &&
        (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) &&
        nghttp2_session_get_stream_remote_close(library_.get(), id) == 0)
      nghttp2_submit_rst_stream(library_.get(), NGHTTP2_FLAG_NONE, id,
                                NGHTTP2_NO_ERROR);
    return 0;
  }

  // Writing.

  // After the tasks that are ready, so that their replies share one write.
  void FlushSoon() {
    if (blocked_ || std::exchange(flush_posted_, true)) return;
    asio::post(connection_->loop(), [self = shared_from_this()] {
      self->flush_posted_ = false;
      if (!self->blocked_) self->Flush();
    });
  }

  void Flush() {
    if (connection_->closed()) return;
    try {
      const bool has_written_all = WriteFrames();
      for (const Stream& stream : std::exchange(all_sent_, {})) {
        if (!stream->closed_) stream->OnAllSent();
      }
      if (has_written_all) return Rest();
      connection_->ExpectProgress();
      if (!std::exchange(blocked_, true))
        asio::co_spawn(connection_->loop(), Unblock(shared_from_this()),
                       asio::detached);
    } catch (const std::exception&) {
      connection_->Close();
    }
  }

  static asio::awaitable<void> Unblock(std::shared_ptr<Http2Session> self) {
    co_await self->connection_->Writable();
    self->blocked_ = false;
    self->Flush();
  }

  // Returns false if the socket is full, or the connection has had its turn.
  bool WriteFrames() {
    const absl::Cleanup free = [this] { lent_.clear(); };
    // Bytes that the socket refused are offered again as they were.
    const bool has_all = output_.size() == 0 && GatherFrames();
    if (output_.size() > 0) output_.Write();
    return has_all && output_.size() == 0;
  }

  // Returns whether it has all that are ready.
  bool GatherFrames() {
    while (output_.size() < kGatheredBytes) {
      const uint8_t* bytes = nullptr;
      const ssize_t size = nghttp2_session_mem_send(library_.get(), &bytes);
      if (size < 0) throw ConnectionEnded();
      if (size == 0) return output_.size() < kGatheredBytes;
      output_.Copy(ViewOf(bytes, size));
    }
    return false;
  }

  // All that can be written has been.
  void Rest() {
    if (nghttp2_session_want_read(library_.get()) != 0)
      return connection_->ExpectNothing();
    if (!std::exchange(ended_writing_, true)) connection_->EndWriting();
  }

  // Alarms.

  void SetAlarm(Clock::time_point time) {
    if (time >= alarm_ || connection_->closed()) return;
    alarm_ = time;
    timer_.expires_at(time + kAlarmResolution);
    timer_.async_wait(
        [self = shared_from_this()](const boost::system::error_code& error) {
          if (!error) self->OnAlarm();
        });
  }

  void OnAlarm() {
    const Clock::time_point now = Clock::now();
    alarm_ = Clock::time_point::max();
    ObeyTimers(now);
    for (const Stream& stream : AllStreams()) {
      if (stream->alarm_ > now) {
        SetAlarm(stream->alarm_);
      } else {
        stream->alarm_ = Clock::time_point::max();
        stream->OnAlarm();
      }
    }
  }

  void ObeyTimers(Clock::time_point now) {
    const ConnectionTimers::Due due = timers_.Check(now, !streams_.empty());
    if (due.leave) AskToLeave();
    if (due.close) return connection_->Close();
    if (due.ping) {
      nghttp2_submit_ping(library_.get(), NGHTTP2_FLAG_NONE, kKeepAlivePing);
      FlushSoon();
    }
    SetAlarm(due.next);
  }

  // Null if it is closed.
  Http2Stream* Find(int32_t id) const {
    const auto found = streams_.find(id);
    return found != streams_.end() && !found->second->closed_
               ? found->second.get()
               : nullptr;
  }

  std::vector<Stream> AllStreams() const {
    std::vector<Stream> all;
    for (const auto& [id, stream] : streams_) {
      if (!stream->closed_) all.push_back(stream);
    }
    return all;
  }

  void ReportActivity() {
    using enum ServerConnection::Activity;
    connection_->set_activity(served_ > 0        ? kServed
                              : streams_.empty() ? kIdle
                                                 : kOpenCalls);
  }

  const std::shared_ptr<ServerConnection> connection_;
  const std::shared_ptr<const Http2Options> options_;
  const std::shared_ptr<ClientAccount> client_;
  const std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> library_;
  absl::flat_hash_map<int32_t, Stream> streams_;
  int served_ = 0;   // How many of those are.
  Headers headers_;  // Of the request that is arriving.

  FrameOutput output_{*connection_, client_};
  std::list<Outgoing> lent_;      // Kept until the output has been written.
  std::vector<Stream> all_sent_;  // They are told once nghttp2 has returned.
  bool flush_posted_ = false;
  bool blocked_ = false;  // It waits until the socket takes more.
  bool ended_writing_ = false;

  asio::steady_timer timer_{connection_->loop()};
  Clock::time_point alarm_ = Clock::time_point::max();
  ConnectionTimers timers_{options_->times, Clock::now()};
  // Whether the first GOAWAY has been submitted, and the second.
  bool leaving_ = false;
  bool left_ = false;
};

void Http2Stream::Allow(size_t bytes) {
  // The client still has the other half of its window.
  if (closed_ || (allowed_ += bytes) <
                     static_cast<size_t>(session_->options_->window_bytes / 2))
    return;
  nghttp2_submit_window_update(
      session_->library_.get(), NGHTTP2_FLAG_NONE, id_,
      static_cast<int32_t>(std::exchange(allowed_, 0)));
  session_->FlushSoon();
}

void Http2Stream::Respond(absl::Span<const Field> headers, bool ends) {
  if (closed_) return;
  const auto fields = ToNghttp2(headers);
  const nghttp2_data_provider data{
      .read_callback = Http2Session::Callback<&Http2Session::OfferData>()};
  nghttp2_submit_response(session_->library_.get(), id_, fields.data(),
                          fields.size(), ends ? nullptr : &data);
  session_->FlushSoon();
}

void Http2Stream::Send(Outgoing data) {
  if (closed_) return;
  for (const std::string& piece : data.pieces) unsent_bytes_ += piece.size();
  unsent_.push_back(std::move(data));
  // By default, nghttp2 would send all of it before any other stream's reply.
  if (unsent_bytes_ > kMaxFrameBytes) {
    constexpr nghttp2_extpri kInTurns = {
        .urgency = NGHTTP2_EXTPRI_DEFAULT_URGENCY, .inc = 1};
    nghttp2_session_change_extpri_stream_priority(
        session_->library_.get(), id_, &kInTurns, /*ignore_client_signal=*/1);
  }
  if (unsent_.size() == 1) Transfer(unsent_.front().hold.lease, 0);
  nghttp2_session_resume_data(session_->library_.get(), id_);
  session_->FlushSoon();
}

void Http2Stream::End(
    std::vector<std::pair<const char*, std::string>> trailers) {
  if (closed_) return;
  trailers_ = std::move(trailers);
  nghttp2_session_resume_data(session_->library_.get(), id_);
  session_->FlushSoon();
}

void Http2Stream::Reset(bool for_room) {
  if (closed_) return;
  nghttp2_submit_rst_stream(
      session_->library_.get(), NGHTTP2_FLAG_NONE, id_,
      for_room ? NGHTTP2_ENHANCE_YOUR_CALM : NGHTTP2_CANCEL);
  session_->FlushSoon();
  Close();
}

void Http2Stream::Transfer(TransferBudget::Lease& lease, int64_t bytes) {
  last_transfer_ = Clock::now();
  // It must not come to own the stream under the budget's lock.
  lease.Transfer(bytes, [connection = session_->connection_.get(),
                         weak = weak_from_this()] {
    connection->Post([weak] {
      if (const auto stream = weak.lock()) stream->Reset(/*for_room=*/true);
    });
  });
}

void Http2Stream::SetAlarm(Clock::time_point time) {
  if (!closed_) session_->SetAlarm(alarm_ = time);
}

void Http2Stream::set_served(bool served) {
  session_->served_ += int{served} - int{std::exchange(served_, served)};
  session_->ReportActivity();
}

void Http2Stream::Post(absl::AnyInvocable<void()> task) {
  session_->connection_->Post(
      [self = shared_from_this(), task = std::move(task)]() mutable {
        std::exchange(task, nullptr)();
      });
}

const std::shared_ptr<ClientAccount>& Http2Stream::connection_client() const {
  return session_->client_;
}

size_t Http2Stream::streams_on_connection() const {
  return session_->streams_.size();
}

void Http2Stream::TakeUnsent(size_t bytes) {
  unsent_bytes_ -= bytes;
  size_t moved = 0;  // Of the first that is left.
  while (!unsent_.empty()) {
    const auto& pieces = unsent_.front().pieces;
    const size_t count = std::min(bytes, pieces[piece_].size() - offset_);
    session_->output_.Borrow({pieces[piece_].data() + offset_, count});
    bytes -= count;
    moved += count;
    if ((offset_ += count) < pieces[piece_].size())
      return Transfer(unsent_.front().hold.lease, static_cast<int64_t>(moved));
    offset_ = 0;
    if (++piece_ < pieces.size()) continue;
    piece_ = moved = 0;
    session_->lent_.splice(session_->lent_.end(), unsent_, unsent_.begin());
  }
}

void Http2Stream::Close() {
  if (std::exchange(closed_, true)) return;
  // nghttp2 may close a stream while its frames are being gathered.
  if (session_->output_.has_borrowed())
    session_->lent_.splice(session_->lent_.end(), unsent_);
  unsent_.clear();
  OnClosed();
}

Protocol Http2Protocol(Service& service, Http2Options options) {
  return {
      .name = "h2",
      .serve = [&service,
                shared = std::make_shared<Http2Options>(std::move(options))](
                   std::shared_ptr<ServerConnection> connection) {
        ServerConnection::Loop& loop = connection->loop();
        asio::co_spawn(loop,
                       Http2Session::Run(std::make_shared<Http2Session>(
                           std::move(connection), shared, service.NewClient())),
                       asio::detached);
      }};
}

}  // namespace inlay
