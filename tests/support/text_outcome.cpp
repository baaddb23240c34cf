#include "tests/support/text_outcome.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <iterator>

#include "engine/io/table/dataset_source.hpp"
#include "engine/io/table/joined_dataset.hpp"
#include "gpuferry/error.hpp"
#include "tests/support/sinks.hpp"

namespace gpuferry::testing {
namespace {

/// The array is dense.
std::string bits_of(const HostView& array) {
  const Shape& shape = array.shape;
  std::string text = fmt::format("{} {}", name_of(array.dtype), to_string(shape));
  const std::size_t size = size_of(array.dtype);
  const auto* data = static_cast<const std::byte*>(array.data);
  for (std::int64_t index = 0; index < element_count(shape); ++index, data += size) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, data, size);
    if (index % shape.back() == 0) {
      fmt::format_to(std::back_inserter(text), "\nrow {}:", index / shape.back());
    }
    fmt::format_to(std::back_inserter(text), " {:x}", bits);
  }
  return text + "\n";
}

std::string outcome_of(const TextFiles& files,
                       const std::function<std::string(const std::shared_ptr<Source>&)>& job) {
  try {
    const std::shared_ptr<Source> source = files.open();
    std::string text = job(source);
    const detail::Dataset& table = *static_cast<const detail::DatasetSource&>(*source).dataset();
    for (const detail::Field& field : table.fields()) {
      text += fmt::format("{} {} {} {}\n", field.name, field.dtype ? name_of(*field.dtype) : "text",
                          field.needs_spelling, field.only_if_chosen);
    }
    for (const Message& note : table.notes()) {
      text += note.text() + "\n";
    }
    return table.rows() == unknown_length
               ? text
               : fmt::format("{}blocks at {}", text, table.block_starts());
  } catch (const Error& error) {
    return fmt::format("error {}: {}", static_cast<int>(error.kind()), error.what());
  }
}

}  // namespace

std::shared_ptr<Source> TextFiles::open() const {
  std::vector<std::shared_ptr<detail::Dataset>> tables;
  tables.reserve(paths.size());
  for (const std::filesystem::path& path : paths) {
    tables.push_back(detail::text_dataset(detail::InputFile(path), "", options, sizes));
  }
  return std::make_shared<detail::DatasetSource>(
      tables.size() == 1 ? tables.front() : detail::joined_dataset(tables, "the files"));
}

std::string download_outcome(Engine& engine, const TextFiles& files, const TransferOptions& options,
                             RunReport* report) {
  return outcome_of(files, [&](const std::shared_ptr<Source>& source) {
    return bits_of(engine.download(source, options, {.report = report}).view());
  });
}

std::string stream_outcome(Engine& engine, const TextFiles& files, RunReport* report) {
  return outcome_of(files, [&](const std::shared_ptr<Source>& source) {
    const auto sink = std::make_shared<KeepingSink>();
    engine.copy(source, sink, {.report = report});
    return bits_of(sink->content().view());
  });
}

std::string batches_outcome(Engine& engine, const TextFiles& files, const BatchOptions& options,
                            RunReport* report) {
  return outcome_of(files, [&](const std::shared_ptr<Source>& source) {
    Epoch epoch = engine.batches({source}, options, {.report = report}).next_epoch();
    std::string text;
    while (const std::optional<std::vector<DeviceArray>> batch = epoch.next()) {
      for (const DeviceArray& array : *batch) {
        text += bits_of(engine.download(array).view());
      }
    }
    return text;
  });
}

std::string difference_of(std::string_view outcome, std::string_view expected) {
  if (outcome == expected) {
    return {};
  }
  const auto same =
      static_cast<std::size_t>(std::ranges::mismatch(outcome, expected).in1 - outcome.begin());
  const std::size_t start = outcome.substr(0, same).rfind('\n') + 1;
  const auto line_of = [&](std::string_view text) {
    return text.substr(start, std::min<std::size_t>(text.find('\n', same) - start, 2000));
  };
  return fmt::format("got {:?}, expected {:?}", line_of(outcome), line_of(expected));
}

}  // namespace gpuferry::testing
