#include "engine/io/parquet/parquet_records.hpp"

#include <algorithm>
#include <any>
#include <deque>
#include <exception>
#include <mutex>
#include <ranges>
#include <utility>

#include "engine/io/parquet/parquet_file.hpp"
#include "engine/memory/sizes.hpp"
#include "engine/pipeline/ring_writer.hpp"

// A column of a row group can only be decoded front to back, and files have few row groups. So a
// row group's columns are divided among lanes, and a window of stages, each one batch long, moves
// over the files. One lane's part of one stage is a `SideTask`, which puts the
// decoding on the pipeline's own workers. A stage whose lanes are all done is cut into records.

namespace gpuferry::detail {
namespace {

constexpr std::size_t max_lanes = 16;  // Each more adds its own turns at the GIL.
constexpr std::size_t min_lane_bytes = 128 * kib;
constexpr std::size_t min_stages = 3;
constexpr std::size_t max_stages = 64;

/// Decoding goes before cutting in so many stages. Further ahead, batches would leave the cache
/// before they are cut, and take fresh pages.
constexpr std::size_t urgent_stages = 2;

/// How one of the files is read.
struct FileRead {
  std::size_t part;
  std::shared_ptr<const ParquetFooter> footer;
  Record record;
  std::vector<std::size_t> columns;
  std::size_t row_bytes;
  std::int64_t batch_rows;
};

/// The first lane that needs it opens it, so that workers open several files side by side.
class LazyFile {
 public:
  [[nodiscard]] std::shared_ptr<const ParquetFile> open(const FileRead& read) {
    const std::scoped_lock lock(mutex_);
    if (!file_) {
      file_ = std::make_shared<const ParquetFile>(read.footer, read.batch_rows);
    }
    return file_;
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<const ParquetFile> file_;
};

struct DecodeLane {
  std::shared_ptr<LazyFile> file;  ///< Until the scan starts.
  std::vector<std::size_t> columns;
  std::optional<GroupScan> scan;
  std::int64_t next_batch = 0;
  bool is_busy = false;
};

struct DecodeStage {
  std::shared_ptr<const FileRead> read;
  std::size_t group;  ///< In its file.
  std::shared_ptr<std::vector<DecodeLane>> lanes;
  std::int64_t index;    ///< Among its row group's batches.
  bool is_last = false;  ///< For its lanes.
  std::size_t bytes = 0;
  std::shared_ptr<RecordBatch> batch{};
  std::deque<BatchRows> wanted{};
  std::vector<std::size_t> unclaimed{};  ///< Lanes.
  std::size_t unfinished = 0;
  std::exception_ptr failure{};  ///< Held back until the rows before it have been cut.
};

struct DecodeTask {
  std::shared_ptr<DecodeStage> stage;
  std::size_t lane;
};

struct FileRows {
  std::shared_ptr<const FileRead> read;
  BatchRows rows;
};

class ParquetRecords final : public BatchRecords {
 public:
  ParquetRecords(std::shared_ptr<const ParquetRows> rows, RangeCursor cursor, std::size_t memory)
      : BatchRecords(rows->parts.front().footer->table, rows->record, memory),
        rows_(std::move(rows)),
        memory_(memory),
        cursor_(std::move(cursor)) {}

  std::optional<Piece> next(std::size_t target_bytes) override {
    while (cursor_.row() && has_room()) {
      add_stage();
    }
    if (stages_.empty()) {
      return std::nullopt;
    }
    DecodeStage& front = *stages_.front();
    const bool can_cut = is_decoded(front) && target_bytes != 0;
    if (std::optional<DecodeTask> task = claim_task(can_cut ? urgent_stages : max_stages)) {
      return Piece{record().bytes, SideTask{std::move(*task)}};
    }
    if (!can_cut) {
      return Piece{};
    }
    // Whoever asks for whole records may have room for no more.
    BatchRows& rest = front.wanted.front();
    Piece piece = target_bytes % record().bytes == 0 ? cut_rows(rest, target_bytes / record().bytes)
                                                     : cut(rest, target_bytes);
    piece.token = FileRows{front.read, std::any_cast<BatchRows>(std::move(piece.token))};
    if (rest.rows.count == 0) {
      front.wanted.pop_front();
    }
    if (front.wanted.empty()) {
      held_ -= front.bytes;
      stages_.pop_front();
    }
    return piece;
  }

  Filled fill(const Piece& piece, std::span<std::byte> target) override {
    if (const auto* side = std::any_cast<SideTask>(&piece.token)) {
      const auto& task = std::any_cast<const DecodeTask&>(side->work);
      decode(*task.stage, (*task.stage->lanes)[task.lane]);
      return {};
    }
    const auto& [read, rows] = std::any_cast<const FileRows&>(piece.token);
    return fill_records(*read->footer->table, read->record, rows, target);
  }

  [[nodiscard]] bool can_rewind() const override { return true; }

  void rewind() override {
    cursor_.rewind();
    stages_.clear();
    lanes_.reset();
    held_ = 0;
  }

 private:
  /// A batch of a row group.
  struct Spot {
    std::shared_ptr<const FileRead> read;
    std::size_t group;  ///< Among those of all files, as the rows are.
    std::int64_t index;
    RowRange rows;

    [[nodiscard]] std::size_t bytes() const {
      return static_cast<std::size_t>(rows.count) * read->row_bytes;
    }
  };

  void enter_file(std::size_t part) {
    const std::shared_ptr<const ParquetFooter>& footer = rows_->parts[part].footer;
    const std::vector<std::size_t> columns = footer->table->columns_of(rows_->parts[part].fields);
    read_ = std::make_shared<const FileRead>(
        FileRead{part, footer, rows_->record_in(part), columns, footer->row_bytes(columns),
                 footer->batch_rows(columns, memory_ / min_stages)});
    file_.reset();
  }

  [[nodiscard]] std::optional<Spot> next_spot() {
    const std::optional<std::int64_t> row = cursor_.row();
    if (!row) {
      return std::nullopt;
    }
    const std::size_t group = block_of_row(rows_->starts, *row);
    if (!read_ || read_->part != rows_->groups[group].part) {
      enter_file(rows_->groups[group].part);
    }
    const std::int64_t batch_rows = read_->batch_rows;
    const std::int64_t index = (*row - rows_->starts[group]) / batch_rows;
    const std::int64_t first = rows_->starts[group] + (index * batch_rows);
    return Spot{
        read_, group, index, {first, std::min(batch_rows, rows_->starts[group + 1] - first)}};
  }

  [[nodiscard]] bool has_room() {
    return stages_.empty() ||
           (stages_.size() < max_stages && held_ + next_spot()->bytes() <= memory_);
  }

  /// Where the window holds many row groups, those keep the workers busy with fewer lanes each.
  [[nodiscard]] std::size_t count_lanes(const Spot& spot) const {
    const std::size_t group_bytes =
        static_cast<std::size_t>(rows_->starts[spot.group + 1] - rows_->starts[spot.group]) *
        spot.read->row_bytes;
    const std::size_t groups = std::min(memory_ / group_bytes, rows_->groups.size());
    const std::size_t wanted = std::min(max_lanes, divide_up(2 * max_lanes, groups + 1));
    return std::clamp<std::size_t>(spot.bytes() / min_lane_bytes, 1,
                                   std::min(wanted, spot.read->columns.size()));
  }

  void make_lanes(const Spot& spot) {
    if (!file_) {
      file_ = std::make_shared<LazyFile>();
    }
    const std::vector<std::size_t>& columns = spot.read->columns;
    const std::size_t count = count_lanes(spot);
    lanes_ = std::make_shared<std::vector<DecodeLane>>(count);
    const auto bound = [&](std::size_t lane) {
      return columns.data() + (lane * columns.size() / count);
    };
    for (std::size_t lane = 0; lane < count; ++lane) {
      (*lanes_)[lane].file = file_;
      (*lanes_)[lane].columns.assign(bound(lane), bound(lane + 1));
    }
  }

  void add_stage() {
    const Spot spot = *next_spot();
    if (!lanes_) {
      make_lanes(spot);
    }
    const ParquetFooter& footer = *spot.read->footer;
    auto stage = std::make_shared<DecodeStage>(
        DecodeStage{.read = spot.read,
                    .group = rows_->groups[spot.group].group,
                    .lanes = lanes_,
                    .index = spot.index,
                    .bytes = spot.bytes(),
                    .batch = std::make_shared<RecordBatch>(*footer.table, spot.rows.count),
                    .unfinished = lanes_->size()});
    for (std::size_t lane = 0; lane < lanes_->size(); ++lane) {
      stage->unclaimed.push_back(lane);
    }
    const std::int64_t start_in_file =
        footer.starts[stage->group] + (spot.index * spot.read->batch_rows);
    std::optional<Spot> after = spot;
    for (; after && after->rows.first == spot.rows.first; after = next_spot()) {
      const std::int64_t first = *cursor_.row() - spot.rows.first;
      const std::int64_t count = cursor_.take_until(spot.rows.first + spot.rows.count);
      stage->wanted.push_back({stage->batch, start_in_file, {first, count}});
    }
    stage->is_last = !after || after->group != spot.group || after->index < spot.index;
    if (stage->is_last) {
      lanes_.reset();
    }
    if (!after) {
      file_.reset();
    }
    held_ += stage->bytes;
    stages_.push_back(std::move(stage));
  }

  /// A lane's stages come in order, so the first that waits for it is its next.
  [[nodiscard]] std::optional<DecodeTask> claim_task(std::size_t stages) {
    const std::scoped_lock lock(mutex_);
    for (const std::shared_ptr<DecodeStage>& stage : stages_ | std::views::take(stages)) {
      std::vector<DecodeLane>& lanes = *stage->lanes;
      const auto idle = std::ranges::find_if(
          stage->unclaimed, [&](std::size_t lane) { return !lanes[lane].is_busy; });
      if (idle != stage->unclaimed.end()) {
        DecodeTask task{stage, *idle};
        lanes[*idle].is_busy = true;
        stage->unclaimed.erase(idle);
        return task;
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] bool is_decoded(const DecodeStage& stage) {
    const std::scoped_lock lock(mutex_);
    if (stage.failure) {
      std::rethrow_exception(stage.failure);
    }
    return stage.unfinished == 0;
  }

  /// The lock is never held while the back end runs, since that may wait for the GIL.
  void decode(DecodeStage& stage, DecodeLane& lane) {
    try {
      if (const std::shared_ptr<LazyFile> file = std::move(lane.file)) {
        lane.scan.emplace(file->open(*stage.read), stage.group, std::move(lane.columns));
      }
      Owned<ArrowArray> array;
      for (; lane.next_batch <= stage.index; ++lane.next_batch) {
        array = lane.scan->next();
      }
      std::optional<GroupScan> ended;
      const std::scoped_lock lock(mutex_);
      stage.batch->adopt(*stage.read->footer->table, lane.scan->columns(), std::move(array));
      if (stage.is_last) {
        ended.swap(lane.scan);
      }
      lane.is_busy = false;
      --stage.unfinished;
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!stage.failure) {
        stage.failure = std::current_exception();
      }
    }
  }

  std::shared_ptr<const ParquetRows> rows_;
  std::size_t memory_;

  RangeCursor cursor_;
  std::shared_ptr<const FileRead> read_;  ///< Of the file that the cursor is in.
  std::shared_ptr<LazyFile> file_;
  std::shared_ptr<std::vector<DecodeLane>> lanes_;  ///< That the next stage goes on with.
  std::deque<std::shared_ptr<DecodeStage>> stages_;
  std::size_t held_ = 0;
  std::mutex mutex_;  ///< For what `decode` changes.
};

}  // namespace

ParquetRows::ParquetRows(std::vector<ParquetPart> files, Record form)
    : parts(std::move(files)), record(std::move(form)) {
  for (std::size_t part = 0; part < parts.size(); ++part) {
    const std::vector<RowGroup>& own = parts[part].footer->groups;
    for (std::size_t group = 0; group < own.size(); ++group) {
      if (own[group].rows != 0) {
        groups.push_back({part, group});
        starts.push_back(starts.back() + own[group].rows);
      }
    }
  }
}

Record ParquetRows::record_in(std::size_t part) const {
  Record own = record;
  for (std::size_t cell = 0; cell < own.cells.size(); ++cell) {
    own.cells[cell].field = parts[part].fields[cell];
  }
  return own;
}

std::shared_ptr<SerialSource> parquet_records(std::shared_ptr<const ParquetRows> rows,
                                              const std::optional<std::vector<RowRange>>& ranges,
                                              std::size_t memory) {
  RangeCursor cursor(ranges, rows->starts.back());
  return std::make_shared<ParquetRecords>(std::move(rows), std::move(cursor), memory);
}

}  // namespace gpuferry::detail
