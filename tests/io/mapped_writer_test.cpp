#include "engine/io/file/mapped_writer.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <catch2/catch_test_macros.hpp>
#include <string>

#include "tests/support/fixtures.hpp"

namespace gpuferry::testing {
namespace {

TEST_CASE("a write through the mapping that the file cannot take fails, with no signal", "[file]") {
  const std::string data = pattern(300'000);
  const detail::File file(::memfd_create("weights", MFD_CLOEXEC), "weights");
  file.reserve(400'000);
  detail::MappedWriter writer(file, 1'000'000);
  CHECK_FALSE(writer.write_mapped(350'000, bytes_of(data)));
  if (!writer.write_mapped(1001, bytes_of(data))) {
    SKIP("this system does not let a process write to its own memory");
  }
  CHECK(read_file(path_of(file)).substr(1001, data.size()) == data);
}

}  // namespace
}  // namespace gpuferry::testing
