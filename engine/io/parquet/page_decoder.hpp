#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "engine/codec/encoded_source.hpp"
#include "engine/io/parquet/page_batcher.hpp"
#include "engine/pipeline/decoder.hpp"
#include "engine/pipeline/ring_writer.hpp"

namespace gpuferry::detail {

/// What the passes of a job over the same Parquet rows share.
struct PageState {
  PagePlan plan;
  PageBudget budget{};

  /// For each run: the column chunks of which Arrow has had to decode some rows.
  std::vector<std::atomic<std::size_t>> arrow_chunks{};

  /// Device memory in which the first pass leaves the first batches' columns for the later ones.
  KeptMemory kept{};
  std::vector<DecodedBatch> kept_batches{};

  [[nodiscard]] std::int64_t kept_rows() const {
    return kept_batches.empty() ? 0 : kept_batches.back().spans.back().end();
  }

  [[nodiscard]] std::size_t chunks_for_arrow() const {
    return std::accumulate(arrow_chunks.begin(), arrow_chunks.end(), std::size_t{0});
  }
};

/// Brings Parquet pages to a GPU as they are stored, and makes records of them there.
///
///     headers ─► PageBatcher ─► ring ─► link ─► inflate_pages, decode_pages ─► make_records
///      (workers)              (workers)          (several streams) └► flags    (for each chunk)
///
/// Batches go ahead of the pipeline's chunks, as far as a ring of device memory allows, so neither
/// has to end where the other does. Records are made only once the host has seen a batch's flags.
/// Arrow decodes a span that has one, and so gives the values or the error that the CPU device
/// would. A lane that takes only some of the chunks still decodes every batch's columns.
class PageDecoder final : public Decoder, private SerialSource {
 public:
  /// It borrows the state.
  PageDecoder(const DecoderContext& context, PageState& state);

  bool send_ahead(CopyQueue& copies) override;
  [[nodiscard]] EncodedPiece next_piece(std::uint64_t first, std::size_t max_bytes) override;
  [[nodiscard]] Event decode(const EncodedPiece& piece, const CopyRange& range,
                             CopyQueue& copies) override;
  [[nodiscard]] bool needs_workers() const override { return needs_workers_; }
  bool fill() override;
  [[nodiscard]] FileRun file_run(std::uint64_t first) override;
  [[nodiscard]] std::uint64_t sent_bytes() const override { return sent_; }
  void record_landing(std::size_t in_flight) override;
  [[nodiscard]] double gpu_seconds() override;
  [[nodiscard]] double host_seconds(int threads) const override {
    return ring_writer_.filling_seconds(threads);
  }

 private:
  /// From the time that it has room on the device until its records have been queued.
  struct Batch {
    std::unique_ptr<PageBatch> pages;  ///< Until its flags have been seen.
    std::uint64_t start = 0;           ///< Among the batches' wires, end to end.
    std::byte* wire = nullptr;
    std::byte* columns = nullptr;
    std::byte* flags = nullptr;  ///< In pinned memory.
    std::uint64_t room = 0;      ///< The end of what it has of the device's ring.
    bool is_kept = false;
    std::size_t sent = 0;
    Event ready{};
    DecodedBatch decoded{};
  };

  /// Rows that Arrow decodes into a ring of their own.
  struct ArrowRows {
    ArrowRows(PageDecoder& decoder, std::shared_ptr<SerialSource> source, RowRange rows);

    std::shared_ptr<SerialSource> records;
    RingWriter ring_writer;
    std::uint64_t next;  ///< In bytes of the input.
    std::uint64_t end;
    std::size_t copies = 0;  ///< In flight.
  };

  struct PageStream {
    PageStream(const Lane& lane, Streams& streams)
        : stream(streams, StreamRole::unpack), timer(lane.timing, Track::unpack, stream) {}

    Streams::Lease stream;
    StreamTimer timer;
  };

  // The batches' wires, end to end, as the source of the ring.
  [[nodiscard]] ArrayInfo info() const override;
  [[nodiscard]] std::optional<Piece> next(std::size_t target_bytes) override;
  Filled fill(const Piece& piece, std::span<std::byte> target) override;

  [[nodiscard]] bool try_place_batch();
  [[nodiscard]] Batch* batch_to_send();
  void launch(Batch& batch, const Event& landed);
  [[nodiscard]] const DecodedBatch* batch_at(std::int64_t position);
  void start_arrow(const DecodedBatch& batch, std::int64_t position);
  [[nodiscard]] std::optional<EncodedPiece> next_from_arrow(std::uint64_t first,
                                                            std::size_t max_bytes);

  const Lane& lane_;
  Streams& streams_;
  Stream stream_;  ///< On which records are made.
  StreamTimer timer_{lane_.timing, Track::unpack, stream_};
  PageState& state_;
  bool has_lender_;
  std::size_t record_bytes_;
  std::span<std::byte> flags_;
  std::span<std::byte> arrow_ring_;
  std::size_t slice_bytes_;
  Ring device_ring_;
  PageBatcher batcher_;
  bool needs_workers_ = !batcher_.has_ended() || state_.chunks_for_arrow() != 0;

  std::mutex mutex_;  ///< For the list of batches, and for `arrow_` where workers read it.
  std::deque<Batch> batches_;
  std::shared_ptr<ArrowRows> arrow_;
  std::atomic<bool> has_arrow_ = false;

  // For the thread that cuts slices.
  std::unique_ptr<PageBatch> unplaced_;
  PageBatch* cutting_ = nullptr;
  std::size_t cut_ = 0;
  std::size_t placed_ = 0;
  std::uint64_t placed_bytes_ = 0;
  std::span<std::byte> free_kept_;

  // For the thread that sends.
  std::atomic<std::uint64_t> sent_ = 0;
  std::size_t kept_done_ = 0;  ///< The batches of an earlier pass that it has got past.
  std::size_t kept_count_;
  std::deque<std::pair<RingWriter*, std::uint64_t>> copies_;  ///< In flight, with their room.
  std::deque<std::pair<Event, std::uint64_t>> retired_;       ///< Room in the device's ring.
  std::deque<PageStream> page_streams_;
  std::size_t launched_ = 0;
  std::int64_t arrow_end_ = -1;            ///< Of Arrow's latest rows.
  std::size_t extra_runs_ = 0;             ///< That those had beyond the flagged ones.
  const DecodedBatch* current_ = nullptr;  ///< Of the next piece, unless that is Arrow's.
  Event emptied_;                          ///< A write to the current chunk has to follow it.
  Event made_;                             ///< The end of the latest piece.

  RingWriter ring_writer_;
};

}  // namespace gpuferry::detail
