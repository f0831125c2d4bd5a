#include "pcid/avx512.hpp"
#include "support.hpp"

namespace {

bool cpu_has_avx2_and_fma() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
  return false;
#endif
}

}  // namespace

PYBIND11_MODULE(PCID_MODULE, module) {
  using namespace pcid::bindings;
  module.def("cpu_has_avx2_and_fma", cpu_has_avx2_and_fma);
  module.def("allow_avx512", pcid::avx512::allow);
  module.def("avx512_in_use", pcid::avx512::in_use);

  // Both builds can be loaded at once, so their classes must be local to each.
  KernelsClass kernels(module, "Kernels", py::module_local());
  kernels.def(py::init<int>());
  bind_simulation(module, kernels);
  bind_learning(kernels);
  bind_discovery(kernels);
  bind_filtering(module, kernels);
  bind_automata(kernels);
  bind_planning(kernels);
  bind_hidden(kernels);
}
