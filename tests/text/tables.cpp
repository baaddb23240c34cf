#include "tests/text/tables.hpp"

#include <fmt/format.h>

#include <atomic>
#include <bit>
#include <catch2/catch_test_macros.hpp>
#include <cstring>
#include <exception>

#include "tests/support/scenario.hpp"
#include "tests/support/text_outcome.hpp"

namespace gpuferry::testing {

void ThreadCrew::for_each(std::int64_t count, const std::function<void(std::int64_t)>& task) {
  std::atomic<std::int64_t> next = 0;
  std::vector<std::exception_ptr> failures(static_cast<std::size_t>(count));
  const auto work = [&] {
    for (std::int64_t index = next++; index < count; index = next++) {
      try {
        task(index);
      } catch (...) {
        failures[static_cast<std::size_t>(index)] = std::current_exception();
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    while (std::ssize(helpers) + 1 < std::min<std::int64_t>(threads_, count)) {
      helpers.emplace_back(work);
    }
    work();
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) {
      std::rethrow_exception(failure);
    }
  }
}

FedPipe::FedPipe(std::string content, std::size_t step)
    : feeder_([this, content = std::move(content), step] {
        for (std::size_t first = 0; first < content.size(); first += step) {
          pipe_.writer.write(bytes_of(std::string_view(content).substr(first, step)));
        }
        pipe_.writer = {};
      }) {}

// Takes what a failed reader has left, so that the feeder ends.
FedPipe::~FedPipe() {
  std::vector<std::byte> rest(1 << 16);
  while (pipe_.reader.read_some(rest) > 0) {
  }
}

void check_on_gpus(const std::filesystem::path& path, const TextOptions& options,
                   detail::TextSizes sizes) {
  sizes.min_for_gpu = 0;
  const TextFiles files{{path}, options, sizes};
  Engine cpu({.device = "cpu", .threads = 1});
  const std::string expected = download_outcome(cpu, files);
  on_each(gpu_targets(), [&](Rig& rig) {
    Engine engine = rig.engine({.threads = 2});
    CHECK(Verdict{difference_of(download_outcome(engine, files), expected)});
  });
}

OpenText::OpenText(std::string_view content, const Reading& reading)
    : reading_(reading), executor_(reading.threads, reading.memory) {
  detail::InputFile input(reading.pipe_step > 0
                              ? pipe_.emplace(std::string(content), reading.pipe_step).path()
                              : write_file(folder_ / "t.csv", content).string());
  if (!pipe_ && (!sanitized || content.size() < mib)) {
    check_on_gpus(folder_ / "t.csv", reading.options, reading.sizes);
  }
  std::string taken = input.take(3);
  dataset_ =
      detail::text_dataset(std::move(input), std::move(taken), reading.options, reading.sizes);
  detail::Demand demand{.reads_once = reading.reads_once};
  for (const detail::Cell& cell : record().cells) {
    demand.fields.push_back(cell.field);
  }
  dataset_->survey(executor_, demand);
}

detail::Record OpenText::record() const {
  detail::Record record;
  const std::vector<detail::Field> fields = dataset_->fields();
  const bool is_settled = dataset_->rows() != unknown_length;
  for (std::size_t field = 0; field < fields.size(); ++field) {
    if (fields[field].dtype) {
      record.cells.push_back(
          {field, is_settled ? *fields[field].dtype : DType::float64, record.bytes});
      record.bytes += 8;
    }
  }
  return record;
}

std::string OpenText::values(const detail::Record& record,
                             const std::optional<std::vector<detail::RowRange>>& ranges) {
  const std::shared_ptr<SerialSource> source = dataset_->read(record, ranges, reading_.memory);
  std::string text;
  while (const std::optional<Piece> piece = source->next(reading_.piece)) {
    REQUIRE(piece->max_bytes <= std::max(reading_.piece, source->largest_piece()));
    std::vector<std::byte> records(piece->max_bytes);
    const Filled filled = records.empty() ? Filled{} : source->fill(*piece, records);
    REQUIRE(filled.bytes == static_cast<std::size_t>(filled.rows) * record.bytes);
    for (std::size_t start = 0; start < filled.bytes; start += record.bytes) {
      for (const detail::Cell& cell : record.cells) {
        std::int64_t bits = 0;
        std::memcpy(&bits, &records[start + cell.offset], sizeof bits);
        if (cell.dtype == DType::float64) {
          text += fmt::format("{} ", std::bit_cast<double>(bits));
        } else {
          text += cell.dtype == DType::int64 ? fmt::format("{} ", bits)
                                             : fmt::format("{} ", static_cast<std::uint64_t>(bits));
        }
      }
      text.back() = '|';
    }
  }
  return text.substr(0, text.size() - 1);
}

std::vector<std::string> OpenText::texts() const {
  const std::vector<detail::Field> fields = dataset_->fields();
  std::vector<std::size_t> chosen;
  for (std::size_t field = 0; field < fields.size(); ++field) {
    if (!fields[field].dtype) {
      chosen.push_back(field);
    }
  }
  detail::TextCells cells;
  dataset_->passthrough_text(chosen)->take(dataset_->rows(), cells);
  std::vector<std::string> texts(cells.ends.size());
  for (std::size_t cell = 0; cell < texts.size(); ++cell) {
    texts[cell] = cells[cell];
  }
  return texts;
}

std::string describe(std::string_view content, const TextOptions& options) {
  OpenText text(content, {.options = options});
  std::string description;
  for (const detail::Field& field : text.dataset().fields()) {
    const char type = field.dtype ? name_of(*field.dtype).front() : 't';
    description += fmt::format("{}:{} ", field.name, type);
  }
  return description + "= " + text.values(text.record());
}

void check_refused(std::string_view content, const std::vector<std::string>& parts,
                   const Reading& reading) {
  CAPTURE(content.substr(0, 200));
  const auto read = [&] {
    OpenText text(content, reading);
    static_cast<void>(text.values(text.record()));
  };
  check_error(read, ErrorKind::data, parts);
}

std::string repeated(std::string_view text, std::size_t times) {
  std::string all;
  for (; times > 0; --times) {
    all += text;
  }
  return all;
}

std::string utf16_bytes(std::string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit :
       std::filesystem::path(std::u8string(text.begin(), text.end())).u16string()) {
    bytes += static_cast<char>(big_endian ? unit >> 8U : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8U);
  }
  return bytes;
}

}  // namespace gpuferry::testing
