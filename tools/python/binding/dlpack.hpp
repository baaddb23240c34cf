#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "gpuferry/array.hpp"

namespace gpuferry::python {

namespace nb = nanobind;

struct ImportedTensor {
  HostView view;  ///< Whichever memory it is in.
  int gpu = -1;   ///< -1 for host memory.
  bool writable = true;
};

/// Reads a capsule without consuming it, or an object whose class has DLPack's C exchange API. The
/// elements are valid for as long as that lives. The producer orders nothing.
[[nodiscard]] ImportedTensor import_dlpack(nb::handle object);

[[nodiscard]] bool has_exchange_api(nb::handle type);

/// Nothing unless the object's class has that API, and it shows elements that gpuferry knows.
[[nodiscard]] std::optional<ImportedTensor> try_exchange_api(nb::handle object);

struct ExportForm {
  bool versioned = false;
  bool copied = false;
};

/// The consumer may release the tensor on any thread. That needs no GIL.
[[nodiscard]] nb::object export_dlpack(std::shared_ptr<DeviceArray> array, ExportForm form);

/// For a fresh capsule of another producer, over a copy that nobody else holds.
[[nodiscard]] nb::object marked_as_copied(nb::object capsule);

/// DLPack's device type and number.
using DlpackDevice = std::pair<std::int32_t, std::int32_t>;
inline constexpr DlpackDevice dlpack_cpu{1, 0};

[[nodiscard]] DlpackDevice dlpack_device(const DeviceArray& array);

}  // namespace gpuferry::python
