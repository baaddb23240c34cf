#pragma once

#include <tuple>

#include "tools/python/binding/call.hpp"

namespace gpuferry::python {

/// `dtype=`, `columns=` and `slices=`.
using Selection = std::tuple<Name, Columns, nb::dict>;

[[nodiscard]] LoadOptions load_options(const Selection& selection, bool strict = true);

}  // namespace gpuferry::python
