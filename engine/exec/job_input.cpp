#include "engine/exec/job_input.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "engine/codec/packed_source.hpp"
#include "engine/codec/pinned_view.hpp"
#include "engine/core/notes.hpp"
#include "engine/exec/access.hpp"
#include "engine/io/array/reordered_source.hpp"
#include "engine/io/arrow/arrow_dataset.hpp"
#include "engine/io/file/opened_files.hpp"
#include "engine/io/table/dataset_source.hpp"
#include "engine/memory/device_buffer.hpp"
#include "engine/pipeline/ring_writer.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::detail {
namespace {

JobInput locate(const Input& input, Platform& platform) {
  const auto& data = Access::data(input);
  if (const auto* view = std::get_if<HostView>(&data)) {
    return JobInput(MemoryView(*view, platform, "input"));
  }
  if (const auto* view = std::get_if<DeviceView>(&data)) {
    JobInput located(MemoryView(*view, platform, "input", location_of(Access::buffer(input))));
    located.place = Place::device;
    located.is_managed = Access::buffer(input) && Access::buffer(input)->is_managed();
    return located;
  }
  JobInput located(std::get<std::shared_ptr<Source>>(data));
  if (const auto view = located.packed() != nullptr ? located.packed()->plain() : std::nullopt) {
    located.memory.emplace(*view, platform, "input");
    located.owner = std::move(located.indexed);
  }
  return located;
}

Message left_out_note(std::span<const std::string> columns) {
  constexpr std::size_t max_named = 20;
  const std::size_t count = columns.size();
  const auto named = columns.first(std::min(max_named, count));
  const std::string more = count > max_named ? fmt::format(" and {} more", count - max_named) : "";
  const std::string note =
      fmt::format("left out {} {} not numeric: {:?}{}.", count,
                  count == 1 ? "column that is" : "columns that are", fmt::join(named, ", "), more);
  // Programs filter Python's warning by its first words.
  return {
      note,
      fmt::format("columns that are not numeric were left out: '{}'{}. Pass columns= to choose.",
                  fmt::join(named, "', '"), more),
      note};
}

}  // namespace

bool has_one_order(const Shape& shape) {
  const auto is_long = [](std::int64_t extent) { return extent != 1; };
  return std::ranges::count_if(shape, is_long) <= 1 || std::ranges::count(shape, 0) > 0;
}

std::optional<Location> location_of(const std::shared_ptr<DeviceBuffer>& buffer) {
  if (!buffer || buffer->ordinal() < 0) {
    return std::nullopt;
  }
  return Location{MemoryKind::device, buffer->ordinal()};
}

JobInput::JobInput(const Input& input, Platform& platform) : JobInput(locate(input, platform)) {}

JobInput::JobInput(MemoryView view)
    : info{view.dtype(), view.shape(), view.layout()}, memory(std::move(view)) {}

JobInput::JobInput(const std::shared_ptr<Source>& source)
    : indexed(std::dynamic_pointer_cast<IndexedSource>(source)),
      serial(std::dynamic_pointer_cast<SerialSource>(source)),
      given(source) {
  if (!source) {
    throw Error(ErrorKind::argument, "the input is a null source.");
  }
  if (const OpenedFiles* files = OpenedFiles::of(source.get())) {
    files->require_not_replaced();
  }
  info = source->info();
  name = source->name();
  if (const auto* table = dynamic_cast<const DatasetSource*>(source.get())) {
    dataset = table->dataset();
    return;
  }
  if (has_one_order(info.shape)) {
    info.layout = Layout::rows;
  }
  if (knows_length()) {
    static_cast<void>(bytes());
  } else if (!serial || info.layout != Layout::rows || row_bytes_of(info) == 0) {
    throw_bad_source(*source,
                     "has an unknown length, so it must be serial, with rows that have data");
  }
}

std::size_t JobInput::bytes() const {
  return knows_length() ? byte_count(info.shape, info.dtype) : 0;
}

bool JobInput::any_table_memory(const std::function<bool(ByteRange)>& test) const {
  const auto passes = [&test](std::span<const std::byte> buffer) {
    return test({buffer.data(), buffer.size()});
  };
  return !memory && any_numbers(passes, dataset.get(), indexed.get());
}

std::byte* JobInput::plain() const {
  return memory && gpu_columns.empty() && memory->is_plain(info.layout) ? memory->data() : nullptr;
}

std::shared_ptr<const PinnedView> JobInput::pinned() const {
  if (!memory || !memory->can_be_mapped()) {
    return picked;
  }
  return std::make_shared<PinnedView>(memory->device_view(info.layout), info.layout,
                                      memory->span());
}

const PackedSource* JobInput::packed() const {
  return dynamic_cast<const PackedSource*>(indexed.get());
}

std::vector<Message> JobInput::notes() const {
  std::vector<Message> all = column_notes;
  if (const OpenedFiles* files = OpenedFiles::of(given.get())) {
    append(all, files->notes);
  }
  if (given) {
    append(all, given->notes());
  }
  return all;
}

void JobInput::record_text_columns(bool are_left_out) {
  if (are_left_out && !info.skipped_columns.empty()) {
    column_notes.push_back(left_out_note(info.skipped_columns));
  }
  if (!dataset || (info.skipped_columns.empty() && !leaves_columns)) {
    return;
  }
  for (const Field& field : dataset->fields()) {
    if (!field.is_numeric() && !field.note.empty()) {
      column_notes.push_back(field.note);
    }
  }
}

void JobInput::read_from(const std::shared_ptr<Source>& source) {
  JobInput next(source);
  info.dtype = next.info.dtype;
  info.shape = std::move(next.info.shape);
  info.layout = next.info.layout;
  memory.reset();
  encoded.reset();
  fills_in_place = false;
  picked.reset();
  indexed = std::move(next.indexed);
  serial = std::move(next.serial);
}

void JobInput::read_as(Layout layout) {
  if (indexed && layout != info.layout && !has_one_order(info.shape)) {
    indexed = reordered(indexed);
    picked.reset();
  }
  info.layout = layout;
}

DType default_scaled_dtype(const ArrayInfo& input) {
  return input.scaled_dtype.value_or(is_float(input.dtype) ? input.dtype : DType::float32);
}

}  // namespace gpuferry::detail
