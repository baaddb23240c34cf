#pragma once

// IWYU pragma: begin_exports
#include "gpuferry/arrow.hpp"
#include "gpuferry/bandwidth.hpp"
#include "gpuferry/batcher.hpp"
#include "gpuferry/batches.hpp"
#include "gpuferry/doctor.hpp"
#include "gpuferry/engine.hpp"
#include "gpuferry/error.hpp"
#include "gpuferry/files.hpp"
#include "gpuferry/frames.hpp"
#include "gpuferry/mirror.hpp"
#include "gpuferry/split_fit.hpp"
#include "gpuferry/subset.hpp"
#include "gpuferry/trace.hpp"
// IWYU pragma: end_exports
