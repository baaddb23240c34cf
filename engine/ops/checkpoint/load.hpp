#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/exec/runtime.hpp"
#include "gpuferry/checkpoint.hpp"

namespace gpuferry::detail {

[[nodiscard]] std::vector<NamedArray> run_load(const std::shared_ptr<Runtime>& runtime,
                                               const Paths& paths, const LoadOptions& options,
                                               const CallOptions& call);

[[nodiscard]] std::vector<NamedAllocation> run_load(const std::shared_ptr<Runtime>& runtime,
                                                    const Paths& paths,
                                                    const OutputFactory& allocate,
                                                    const LoadOptions& options,
                                                    const CallOptions& call);

/// The outputs may be on the host and on several GPUs. Each of those gets one transfer.
void run_load_into(const std::shared_ptr<Runtime>& runtime, const Paths& paths,
                   std::span<const NamedOutput> outputs, const LoadOptions& options,
                   const CallOptions& call);

}  // namespace gpuferry::detail
