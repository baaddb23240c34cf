#include "engine/io/csv/block_index.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/io/csv/row_scanner.hpp"
#include "engine/io/csv/short_number.hpp"

namespace gpuferry::detail::csv {
namespace {

/// Blocks grow with the text, so that the index does not.
constexpr std::int64_t max_blocks = 1 << 16;

constexpr std::int64_t min_gpu_wave = 8;
constexpr std::int64_t max_gpu_wave = 128;

/// What the cells of a column that may be of integers have shown.
struct Seen {
  ColumnKind holds = ColumnKind::whole;
  bool needs_spelling = false;
  bool is_code = false;
};

/// The rows that start within one stretch of bytes. Its lines count from 0.
struct Scan {
  std::int64_t begin = -1;  ///< Stays so for a scan that failed.
  std::int64_t end = -1;
  std::int64_t lines = 0;
  std::size_t longest_row = 0;
  RowCounts counts{};
  std::vector<Seen> watched{};
  std::optional<SureRows> sure{};  ///< Set if kernels have made it.
};

/// The first stretch in which kernels have seen a column of integers hold something else.
struct Widening {
  std::int64_t stretch;
  std::size_t column;
  ColumnKind holds;
};

/// The last stretch comes first.
std::vector<Widening> widenings_of(const TableFindings& findings) {
  std::vector<Widening> all;
  for (std::size_t column = 0; column < findings.columns.size(); ++column) {
    const ColumnFindings& found = findings.columns[column];
    if (found.first_gap != ColumnFindings::never) {
      all.push_back({found.first_gap, column, ColumnKind::whole_with_gaps});
    }
    if (found.first_real != ColumnFindings::never) {
      all.push_back({found.first_real, column, ColumnKind::real});
    }
  }
  std::ranges::sort(all, std::greater(), &Widening::stretch);
  return all;
}

/// A stretch is scanned on the guess that its first line break is not in quotes. The guess holds
/// if the stretch before it ends there. A wrong one mostly falls into step within a row, so a
/// second parallel round from those ends settles nearly all, and the rest are scanned in order.
/// What kernels have found in a stretch is one more such guess.
class Indexer {
 public:
  Indexer(BlockIndex& index, const TextForm& form, std::int64_t stretch, IoExecutor& executor,
          std::vector<std::size_t> watched, std::span<Column> columns,
          const std::optional<TableFindings>& findings)
      : index_(index),
        text_(index.text),
        form_(form),
        stretch_(stretch),
        executor_(executor),
        watched_(std::move(watched)),
        columns_(columns),
        guessers_(form, executor.memory() / 2, 0,
                  std::min(longest_row,
                           executor.memory() / 2 / static_cast<std::size_t>(executor.threads()))),
        scanner_(form, window_for(executor.memory())),
        reached_{form.data},
        findings_(findings),
        widenings_(findings ? widenings_of(*findings) : std::vector<Widening>()) {}

  void run() {
    const std::int64_t count = (text_.size - form_.data.offset + stretch_ - 1) / stretch_;
    index_.blocks.reserve(static_cast<std::size_t>(count) + 1);
    for (std::int64_t first = 0; first < count;) {
      std::erase_if(watched_, [this](std::size_t column) {
        return columns_[column].holds >= ColumnKind::real;
      });
      const auto room = static_cast<std::int64_t>(executor_.memory() / 4 / (128 + watched_.size()));
      for (const std::int64_t end = first + std::clamp<std::int64_t>(room, 1, count - first);
           first < end;) {
        // Waves start small, as what the host learns in one may settle all the later ones. They
        // stay short, as findings that turn out not to hold leave the rest of a wave to one thread.
        const std::int64_t max_wave =
            findings_ ? std::clamp(first, min_gpu_wave, max_gpu_wave) : count;
        const std::int64_t wave = std::min(end - first, max_wave);
        run_wave(first, wave);
        first += wave;
      }
    }
    if (has_found_rows_) {
      find_last_rows();
    }
    // Rows with no value are left out at the end, and are gaps in every column elsewhere.
    const RowCounts& counts = index_.counts;
    reached_.first_row -= counts.trailing_rows;
    while (!index_.blocks.empty() && index_.blocks.back().first_row >= reached_.first_row) {
      reached_.place = index_.blocks.back().place;
      index_.blocks.pop_back();
    }
    for (Column& column : columns_.first(counts.has_gaps() ? columns_.size() : 0)) {
      column.holds = std::max(column.holds, ColumnKind::whole_with_gaps);
    }
    index_.blocks.push_back(reached_);
  }

 private:
  [[nodiscard]] std::int64_t start_of(std::int64_t stretch) const {
    return std::min(text_.size, form_.data.offset + (stretch * stretch_));
  }

  void run_wave(std::int64_t first, std::int64_t count) {
    std::vector<Scan> scans(static_cast<std::size_t>(count));
    const auto guess = [&](std::int64_t task, std::optional<std::int64_t> begin) {
      scans[static_cast<std::size_t>(task)] = scan(*guessers_.lease(), first + task, begin, false);
    };
    std::vector<std::int64_t> unknown;
    for (std::int64_t task = 0; task < count; ++task) {
      if (const std::optional<SureRows> sure =
              findings_ ? findings_->sure_rows(first + task) : std::nullopt;
          sure && needs_no_host_scan(*sure)) {
        scans[static_cast<std::size_t>(task)] = scan_of(*sure, first + task);
      } else {
        unknown.push_back(task);
      }
    }
    if (!unknown.empty()) {
      executor_.for_each(std::ssize(unknown), [&](std::int64_t entry) {
        const std::int64_t task = unknown[static_cast<std::size_t>(entry)];
        const auto likely = findings_ ? findings_->begin_of(first + task) : std::nullopt;
        guess(task, task == 0 ? std::optional(reached_.place.offset) : likely);
      });
    }

    std::vector<std::pair<std::int64_t, std::int64_t>> doubtful;
    std::int64_t end = reached_.place.offset;
    for (std::int64_t task = 0; task < count; ++task) {
      const Scan& guessed = scans[static_cast<std::size_t>(task)];
      if (end >= start_of(first + task + 1)) {
        continue;
      }
      if (end >= 0 && guessed.begin != end) {
        doubtful.emplace_back(task, end);
      }
      end = guessed.end;
    }
    if (!doubtful.empty()) {
      executor_.for_each(std::ssize(doubtful), [&](std::int64_t entry) {
        const auto [task, begin] = doubtful[static_cast<std::size_t>(entry)];
        guess(task, begin);
      });
    }

    for (std::int64_t task = 0; task < count; ++task) {
      const Scan& guessed = scans[static_cast<std::size_t>(task)];
      const bool holds = guessed.begin == reached_.place.offset && (!guessed.sure || findings_);
      if (holds) {
        place_last_rows(guessed, first + task);
        accept(guessed);
      } else if (reached_.place.offset < start_of(first + task + 1)) {
        executor_.check();
        accept(scan(scanner_, first + task, reached_.place.offset, true));
      }
      widen_columns(first + task, holds && guessed.sure);
    }
  }

  /// Only the host can tell where quotes first join rows.
  [[nodiscard]] bool needs_no_host_scan(const SureRows& sure) const {
    return !sure.may_join_rows || index_.counts.joined_rows;
  }

  [[nodiscard]] Scan scan_of(const SureRows& sure, std::int64_t stretch) const {
    // Kernels do not measure rows. One that is far longer than a stretch is the last of its own.
    const std::int64_t long_row =
        std::max((sure.end - sure.begin) / sure.rows, sure.end - start_of(stretch + 1));
    return {.begin = sure.begin,
            .end = sure.end,
            .lines = sure.lines,
            .longest_row = static_cast<std::size_t>(long_row),
            .counts = {.rows = sure.rows},
            .sure = sure};
  }

  /// If the host has read the stretch and not seen the same, the kernels took something else for a
  /// cell. That hides where they next saw such a cell, so their findings end there.
  void widen_columns(std::int64_t stretch, bool is_found) {
    has_found_rows_ = has_found_rows_ || is_found;
    for (; !widenings_.empty() && widenings_.back().stretch == stretch; widenings_.pop_back()) {
      ColumnKind& holds = columns_[widenings_.back().column].holds;
      if (is_found) {
        holds = std::max(holds, widenings_.back().holds);
      } else if (holds < widenings_.back().holds) {
        findings_.reset();
      }
    }
  }

  /// Before a scan is accepted. Kernels tell where the last rows start if they are sure of them
  /// all.
  void place_last_rows(const Scan& scan, std::int64_t stretch) {
    if (!scan.sure || scan.end != text_.size) {
      return;
    }
    const StretchFindings& first = findings_->stretches[static_cast<std::size_t>(stretch)];
    if (const StretchFindings& last = findings_->last_rows; last.offset >= first.offset) {
      last_rows_ = {form_.data.offset + last.offset, reached_.place.line + last.line - first.line};
    }
  }

  /// Reads the last rows again, for each one's place.
  void find_last_rows() {
    RowCounts& counts = index_.counts;
    const std::int64_t wanted = std::max<std::int64_t>(
        counts.rows - counts.empty_rows - static_cast<std::int64_t>(RowCounts::max_last_rows), 0);
    const BlockIndex::Block& block =
        std::ranges::upper_bound(index_.blocks, wanted, {}, &BlockIndex::Block::first_row)[-1];
    const TextPlace place = last_rows_.value_or(block.place);
    StoredStream stream(text_, place.offset, text_.size, text_.size);
    scanner_.start(stream, place);
    RowCounts last;
    for (Found row = scanner_.next_row(Want::row); row != Found::end;
         row = scanner_.next_row(Want::row)) {
      last.count(row, scanner_, form_);
    }
    for (std::size_t back = 1; back <= std::min(last.rows_with_value(), RowCounts::max_last_rows);
         ++back) {
      counts.last_rows[(counts.rows_with_value() - back) % RowCounts::max_last_rows] =
          last.last_rows[(last.rows_with_value() - back) % RowCounts::max_last_rows];
    }
  }

  /// Only a scan that is `certain` of its place throws for a fault.
  Scan scan(RowScanner& scanner, std::int64_t stretch, std::optional<std::int64_t> begin,
            bool certain) const {
    const std::int64_t limit = start_of(stretch + 1);
    const std::int64_t from = begin.value_or(start_of(stretch) - 1);
    StoredStream stream(text_, from, limit, text_.size);
    scanner.start(stream, {from, begin ? 0 : -1});
    if (!begin && scanner.next(Want::line) > Found::end) {
      return {};
    }
    Scan found{.begin = scanner.place().offset, .watched = std::vector<Seen>(watched_.size())};
    while (scanner.place().offset < limit) {
      const Found row = scanner.next(watched_.empty() ? Want::row : Want::cells);
      if (row >= Found::end) {
        if (certain) {
          scanner.add_lines(reached_.place.line);
          scanner.throw_fault(row);
        }
        return {};
      }
      found.longest_row = std::max(found.longest_row, scanner.row().size());
      found.counts.count(row, scanner, form_);
      if (row == Found::row) {
        watch(scanner, found.watched);
      }
    }
    found.end = scanner.place().offset;
    found.lines = scanner.place().line;
    return found;
  }

  void watch(const RowScanner& scanner, std::span<Seen> columns) const {
    const NumberStyle& style = form_.numbers;
    for (std::size_t entry = 0; entry < columns.size(); ++entry) {
      Seen& seen = columns[entry];
      if (seen.holds == ColumnKind::real || watched_[entry] >= scanner.cells()) {
        continue;
      }
      const std::string_view cell = scanner.cell(watched_[entry]);
      ShortNumber number;
      if (number.read(cell.data(), cell.size(), style.decimal) && number.is_whole() &&
          style.missing_values.empty()) {
        seen.is_code |= has_leading_zero(cell);
        continue;
      }
      const std::string_view content = scanner.content(watched_[entry]);
      const Number read = read_number(content, style);
      const Number::Kind kind = read.kind;
      seen.holds = std::max(seen.holds, kind_of(read));
      seen.is_code = seen.is_code || (kind == Number::Kind::whole && has_leading_zero(content));
      seen.needs_spelling =
          seen.needs_spelling || kind == Number::Kind::long_whole || kind > Number::Kind::missing;
    }
  }

  void accept(const Scan& scan) {
    if (scan.counts.rows > 0) {
      index_.blocks.push_back(reached_);
    }
    index_.counts.append(scan.counts, reached_.place.line);
    reached_ = {{scan.end, reached_.place.line + scan.lines}, index_.counts.rows};
    index_.longest_row = std::max(index_.longest_row, scan.longest_row);
    for (std::size_t entry = 0; entry < scan.watched.size(); ++entry) {
      Column& column = columns_[watched_[entry]];
      const Seen& seen = scan.watched[entry];
      column.holds = std::max(column.holds, seen.holds);
      column.is_code = column.is_code || seen.is_code;
      column.needs_spelling = column.needs_spelling || seen.needs_spelling;
    }
  }

  BlockIndex& index_;
  const StoredText& text_;
  const TextForm& form_;
  std::int64_t stretch_;
  IoExecutor& executor_;
  std::vector<std::size_t> watched_;
  std::span<Column> columns_;
  ScannerPool guessers_;
  RowScanner scanner_;
  BlockIndex::Block reached_;
  std::optional<TableFindings> findings_;
  std::vector<Widening> widenings_;
  std::optional<TextPlace> last_rows_;
  bool has_found_rows_ = false;
};

}  // namespace

std::int64_t stretch_bytes_for(std::int64_t text_bytes, std::int64_t min_block) {
  return std::max(min_block, text_bytes / max_blocks);
}

BlockIndex index_blocks(StoredText text, const TextForm& form, std::int64_t min_block,
                        IoExecutor& executor, std::vector<std::size_t> watched,
                        std::span<Column> columns, const std::optional<TableFindings>& findings) {
  BlockIndex index{.text = std::move(text)};
  const std::int64_t stretch = stretch_bytes_for(index.text.size, min_block);
  Indexer(index, form, stretch, executor, std::move(watched), columns, findings).run();
  return index;
}

}  // namespace gpuferry::detail::csv
