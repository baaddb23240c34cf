#include "engine/exec/narrow_input.hpp"

#include "engine/core/dtype_traits.hpp"
#include "engine/exec/matrices.hpp"
#include "engine/io/array/host_view_io.hpp"

namespace gpuferry::detail {

bool shrinks_as(const JobInput& input, DType to, const DeviceState& device) {
  return device.is_gpu() && !input.gpu() && input.segments == nullptr &&
         input.packed() == nullptr && !input.encoded && !input.is_empty() &&
         size_of(to) < size_of(input.info.dtype) && is_convertible(input.info.dtype, to);
}

InputNarrowing::InputNarrowing(Runtime& runtime, JobInput& input, DType to) {
  const std::byte* dense = input.plain();
  if (dense != nullptr) {
    loop_.emplace(runtime.loops(),
                  TransferKind{.work = "narrowing", .fills = true, .bytes = input.bytes()});
  }
  conversion_ = std::make_shared<HostConversion>(input.info, to, loop_ ? *loop_ : CopyLoop::cached);
  if (dense != nullptr) {
    input.read_from(converting_source(dense, conversion_));
  } else if (input.serial) {
    input.read_from(converting_source(input.serial, conversion_));
  } else if (input.memory) {
    input.read_from(converting_source(
        host_view_source(input.memory->host_view(), input.info.layout), conversion_));
  } else {
    input.read_from(converting_source(input.indexed, conversion_));
  }
}

void InputNarrowing::finish() const {
  if (loop_) {
    loop_->finish();
  }
}

std::optional<std::string> InputNarrowing::fault_place() const {
  const std::optional<std::int64_t> element = fault();
  if (!element) {
    return std::nullopt;
  }
  const ArrayInfo& input = conversion_->from();
  return describe_place(input, Tiling(flat_matrix(input), 1, 1), *element);
}

}  // namespace gpuferry::detail
