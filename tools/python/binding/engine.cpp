#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "tools/python/binding/call.hpp"
#include "tools/python/binding/module.hpp"
#include "tools/python/binding/operand.hpp"

namespace gpuferry::python {
namespace {

using namespace nb::literals;

void warn(const std::string& message) {
  with_gil([&message] {
    if (PyErr_WarnEx(PyExc_RuntimeWarning, message.c_str(), 2) != 0) {
      throw nb::python_error();
    }
  });
}

void construct(PyEngine* self, const std::string& device, std::optional<int> threads, Name chunk,
               Name host_memory, Name device_memory, Name result_cache) {
  Engine engine({.device = device,
                 .threads = threads,
                 .chunk = parsed(chunk, parse_size),
                 .host_memory = parsed(host_memory, parse_size),
                 .device_memory = parsed(device_memory, parse_size),
                 .result_cache = parsed(result_cache, parse_size),
                 .warn = warn,
                 .records_call_stream = false});
  new (self) PyEngine{Shared(std::move(engine))};
}

Stats stats(PyEngine& self, nb::handle data, Name per, Columns columns,
            const CallArguments& arguments) {
  const Operand in(data);
  const StatsOptions options{.per = parsed(per, parse_per), .columns = std::move(columns)};
  return Call(self, arguments).run([&](Engine& engine, const CallOptions& how) {
    return engine.stats(in.input(), options, how);
  });
}

nb::object normalize(PyEngine& self, nb::handle data, const Maybe& target, std::string_view method,
                     Name per, Name dtype, Name to, Bounds range, bool clip, Columns columns,
                     const CallArguments& arguments) {
  const NormalizeOptions options{.method = parse_method(method),
                                 .per = parsed(per, parse_per),
                                 .dtype = parsed(dtype, parse_dtype),
                                 .range = range_of(range),
                                 .clip = clip,
                                 .to = parsed(to, parse_place),
                                 .columns = std::move(columns)};
  Call call(self, arguments);
  return call.produce(data, target,
                      [&](Engine& engine, const CallOptions& how, const auto&... operands) {
                        return engine.normalize(operands..., options, how);
                      });
}

void wait_for_users(PyEngine& self, nb::handle data, const CallArguments& arguments) {
  const Operand in(data);
  Call(self, arguments).run([&](Engine& engine, const CallOptions& how) {
    engine.wait_for_users(in.input(), how);
  });
}

void synchronize(PyEngine& self, const CallArguments& arguments) {
  Call(self, arguments).run([](Engine& engine, const CallOptions& how) {
    engine.synchronize(how);
  });
}

}  // namespace

nb::class_<PyEngine> bind_engine(nb::module_& module) {
  nb::class_<PyEngine> engine(module, "Engine");
  engine
      .def("__init__", construct, "device"_a, "threads"_a.none(), "chunk"_a.none(),
           "host_memory"_a.none(), "device_memory"_a.none(), "result_cache"_a.none())
      .def("synchronize", synchronize)
      .def("stats", stats, "data"_a, "per"_a.none(), "columns"_a, "call"_a)
      .def("normalize", normalize, "data"_a, "out"_a.none(), "method"_a, "per"_a.none(),
           "dtype"_a.none(), "to"_a.none(), "range"_a.none(), "clip"_a, "columns"_a, "call"_a)
      .def("wait_for_users", wait_for_users)
      .def("gpus", [](PyEngine& self) { return without_gil([&] { return self.engine->gpus(); }); })
      .def("last_run", [](const PyEngine& self) { return copy_of(self.last_run); });
  return engine;
}

}  // namespace gpuferry::python
