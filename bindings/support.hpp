// What every binding does: check shapes, view arrays, and run a kernel without the GIL.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <chrono>
#include <stdexcept>
#include <string>
#include <vector>

#include "pcid/context.hpp"
#include "pcid/decode.hpp"

namespace pcid::bindings {

namespace py = pybind11;

/// Any strides are accepted, and copied if need be. Any real dtype becomes a floating type, but
/// nothing is cast to an integer unless that is exact.
template <class T>
struct Array : py::array_t<T, py::array::c_style |
                                  (std::is_floating_point_v<T> ? py::array::forcecast : 0)> {
  using Base = typename Array::array_t;
  explicit Array(py::handle source) : Base(source, py::object::borrowed_t{}) {}

  /// Null if `source` cannot be converted.
  static Array from(py::handle source) {
    return Base::check_(source) ? Array(source) : Array(Base::ensure(source));
  }
};

struct Kernels {
  int threads;
};

using KernelsClass = py::class_<Kernels>;

void bind_simulation(py::module_& module, KernelsClass& kernels);
void bind_learning(KernelsClass& kernels);
void bind_discovery(KernelsClass& kernels);
void bind_filtering(py::module_& module, KernelsClass& kernels);
void bind_automata(KernelsClass& kernels);
void bind_planning(KernelsClass& kernels);
void bind_hidden(KernelsClass& kernels);

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

inline void require_dimensions(const py::array& array, int dimensions, const char* name) {
  if (array.ndim() == dimensions) return;
  throw std::invalid_argument(std::string(name) + " must have " + std::to_string(dimensions) +
                              " dimensions, not " + std::to_string(array.ndim()));
}

/// Requires every value to lie in [0, bound).
inline void require_within(Indices values, Index bound, const char* name) {
  // The sign bit collects every violation, in a loop that vectorises.
  std::uint64_t outside = 0;
  for (const Index value : values) {
    const auto bits = static_cast<std::uint64_t>(value);
    outside |= bits | (static_cast<std::uint64_t>(bound - 1) - bits);
  }
  if (outside >> 63) {
    throw std::invalid_argument(std::string(name) + " must be from 0 to " +
                                std::to_string(bound - 1));
  }
}

template <class T, int kFlags>
Rows<const T> as_rows(const py::array_t<T, kFlags>& array, const char* name) {
  require_dimensions(array, 2, name);
  return {array.data(), array.shape(0), array.shape(1)};
}

template <class T, int kFlags>
std::span<const T> as_span(const py::array_t<T, kFlags>& array, const char* name,
                           int dimensions = 1) {
  require_dimensions(array, dimensions, name);
  return {array.data(), static_cast<std::size_t>(array.size())};
}

/// Features that are not bytes are converted to floats.
struct FeatureInput {
  explicit FeatureInput(const py::array& array)
      : features(array.dtype().char_() == 'B' ? view<std::uint8_t>(array) : view<float>(array)) {}

  template <class T>
  Features view(const py::array& array) {
    const auto converted = Array<T>::from(array);
    if (!converted) throw py::type_error("features must be real numbers");
    owner = converted;
    return as_rows(converted, "features");
  }

  py::object owner;
  Features features;
};

struct AffineInputs : FeatureInput {
  AffineInputs(const py::array& feature_array, const Array<float>& weight_array,
               const Array<float>& bias_array)
      : FeatureInput(feature_array),
        weights(as_rows(weight_array, "weights")),
        bias(as_span(bias_array, "bias")) {
    require(weights.rows == features.cols && weights.cols == std::ssize(bias) && !bias.empty(),
            "the features, weights and bias do not agree in shape");
  }

  ConstRows weights;
  std::span<const float> bias;
};

inline Centres as_centres(const Array<float>& centres, Index width, bool euclidean) {
  const ConstRows view = as_rows(centres, "centres");
  require(view.rows > 0 && view.cols == width, "there must be centres, as wide as the points");
  return {view, euclidean};
}

inline void require_finite(bool finite) {
  if (finite) return;
  py::set_error(PyExc_FloatingPointError, "a value is not finite");
  throw py::error_already_set();
}

/// A new array and a view of it that is safe to write without the GIL.
template <class T>
struct Output {
  template <class... Extents>
  explicit Output(Extents... extents)
      : array(std::vector<py::ssize_t>{static_cast<py::ssize_t>(extents)...}),
        span(array.mutable_data(), static_cast<std::size_t>(array.size())),
        rows{span.data(), array.shape(0), array.ndim() == 2 ? array.shape(1) : 0} {}

  py::array_t<T> array;
  std::span<T> span;
  Rows<T> rows;
};

template <class T>
py::array_t<T> to_array(const std::vector<T>& values) {
  return py::array_t<T>(std::ssize(values), values.data());
}

/// Returns `kernel(context)`, run without the GIL. Polling the context delivers Ctrl-C.
template <class Kernel>
auto run(const Kernels& kernels, const Kernel& kernel) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point due{};
  const auto poll = [&due] {
    const auto now = Clock::now();
    if (now < due) return;
    const bool first_poll = due == Clock::time_point{};
    due = now + std::chrono::milliseconds(100);
    if (first_poll) return;
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  };
  const py::gil_scoped_release no_gil;
  return kernel(Context{kernels.threads, poll});
}

}  // namespace pcid::bindings

/// pybind11's own caster allocates an empty array for each argument, and converts even one that
/// needs no conversion. That took longer than a kernel does on a small batch.
template <class T>
struct pybind11::detail::pyobject_caster<pcid::bindings::Array<T>> {
  PYBIND11_TYPE_CASTER(pcid::bindings::Array<T>, const_name("numpy.ndarray"));

  pyobject_caster() : value(handle()) {}

  bool load(handle source, bool) {
    value = pcid::bindings::Array<T>::from(source);
    return static_cast<bool>(value);
  }
};
