#include "engine/ops/rows/row_list.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <memory>
#include <new>

#include "engine/core/dtype_traits.hpp"
#include "engine/exec/call.hpp"
#include "engine/ops/transfer/many_arrays.hpp"
#include "engine/ops/transfer/transfer.hpp"
#include "gpuferry/error.hpp"
#include "kernels/copy_rows/kernel.hpp"

namespace gpuferry::detail {

RowList::RowList(JobSeries& series, const char* name, const std::optional<Input>& given,
                 const MemoryView& array, const MemoryView& out)
    : series_(series),
      name_(name),
      given_(given),
      rows_(array.shape().front()),
      count_(rows_),
      may_repeat_(&array != &out) {
  if (!given) {
    return;
  }
  const ArrayInfo form = array_form(*given);
  if (form.shape.size() != 1 || (!is_integer(form.dtype) && form.shape.front() != 0)) {
    throw Error(ErrorKind::argument,
                fmt::format("{} is {} in the shape {}. Give integers in one dimension.", name,
                            name_of(form.dtype), to_string(form.shape)));
  }
  count_ = form.shape.front();
  located_.emplace(*series.runtime(), &*given, nullptr);
  lies_in_output_ = memory().may_overlap(out);
}

bool RowList::suits_kernel() const {
  return is_given() && memory().is_plain(Layout::rows) &&
         (memory().dtype() == DType::int64 || memory().dtype() == DType::int32);
}

bool RowList::is_readable_by(int gpu, bool takes_pinned) const {
  return suits_kernel() && (memory().gpu() == gpu || (takes_pinned && memory().can_be_mapped()));
}

bool RowList::is_long_on_host() const {
  constexpr std::int64_t long_list = 8192;
  return count_ >= long_list && suits_kernel() && memory().kind() == MemoryKind::pageable;
}

void RowList::check_on_host() {
  if (!needs_check() || count_ == 0) {
    return;
  }
  if (memory().kind() == MemoryKind::pageable && memory().dtype() == DType::int64 &&
      memory().is_plain(Layout::rows) && !lies_in_output_) {
    on_host_ = reinterpret_cast<const std::int64_t*>(memory().data());
  } else {
    JobRequest request = memory().gpu() ? series_.request(Place::host) : series_.request_on_cpu();
    request.input = &given_.value();
    Job job(series_.runtime(), request);
    converted_ =
        run_job(TransferCall{request.name, {.dtype = DType::int64}, Place::host}, job).host();
    on_host_ = static_cast<const std::int64_t*>(converted_.data());
  }
  // Unlike a vector, calloc leaves the pages of a large table alone until an index falls in them.
  const std::unique_ptr<void, decltype(&std::free)> seen(
      may_repeat_ ? nullptr : std::calloc(RowCheck::seen_bytes(rows_), 1), std::free);
  if (!may_repeat_ && !seen) {
    throw std::bad_alloc();
  }
  const RowCheck check{on_host_, false, count_, rows_, static_cast<std::uint32_t*>(seen.get())};
  std::vector<std::string> culprits;
  std::size_t bad = 0;
  for (std::int64_t position = 0; position < count_; ++position) {
    if (!check.accepts(position) && ++bad <= max_culprits) {
      const std::int64_t row = on_host_[position];
      culprits.push_back(fmt::format("{}[{}] is {}{}", name_, position, row,
                                     row >= 0 && row < rows_ ? " again" : ""));
    }
  }
  if (bad != 0) {
    throw Error(ErrorKind::argument,
                fmt::format("{}. Give rows from 0 to {}{}.", list_culprits(culprits, bad),
                            rows_ - 1, may_repeat_ ? "" : ", each once"));
  }
  is_checked_ = true;
}

void RowList::describe(CallerMemory& memory) const {
  if (needs_check()) {
    located_.value().describe(memory, series_.runtime()->platform());
  }
}

const void* RowList::stage(Job& job, const void* indices, std::size_t bytes) {
  const std::shared_ptr<HostBlock> block = job.pending().stage(bytes);
  if (!block) {
    return nullptr;
  }
  job.device().device->declare({block->data(), bytes}, HostAccess::write);
  copy_by(CopyLoop::streaming, block->data(), static_cast<const std::byte*>(indices), bytes);
  return block->data();
}

const std::int64_t* RowList::prepare_on_gpu(Job& job) {
  if (!is_given()) {
    return nullptr;
  }
  on_gpu_ = {memory().data(), memory().dtype() == DType::int32, count_, rows_};
  if (!is_checked_ && memory().kind() == MemoryKind::pageable) {
    // Small budgets are left to the rows.
    const bool has_room = RowCheck::seen_bytes(rows_) <= job.device().budget->limit() / 8 &&
                          memory().span().bytes <= job.runtime().host_budget().limit() / 16;
    on_gpu_.indices = has_room ? stage(job, memory().data(), memory().span().bytes) : nullptr;
    if (on_gpu_.indices == nullptr) {
      check_on_host();
    }
  }
  const std::size_t bytes = static_cast<std::size_t>(count_) * sizeof(std::int64_t);
  on_gpu_.widened = reinterpret_cast<std::int64_t*>(job.pending().scratch(bytes)->data());
  if (!is_checked_) {
    job.pending().keep(located_.value().release_host_memory());
    if (!may_repeat_) {
      on_gpu_.seen = reinterpret_cast<std::uint32_t*>(
          job.pending().scratch(RowCheck::seen_bytes(rows_))->data());
    }
  } else if (staged_ = stage(job, on_host_, bytes); staged_ == nullptr) {
    job.stop_queueing();
    staged_ = on_host_;
  }
  return on_gpu_.widened;
}

void RowList::queue_on_gpu(Device& device, Stream stream, FaultSlot fault) const {
  if (staged_ != nullptr) {
    device.copy(on_gpu_.widened, staged_, static_cast<std::size_t>(count_) * sizeof(std::int64_t),
                Direction::upload, stream);
  } else if (is_given()) {
    if (on_gpu_.seen != nullptr) {
      device.fill(on_gpu_.seen, 0, RowCheck::seen_bytes(rows_), stream);
    }
    check_rows(device, stream, on_gpu_, fault);
  }
}

}  // namespace gpuferry::detail
