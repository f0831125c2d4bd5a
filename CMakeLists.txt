cmake_minimum_required(VERSION 3.20...4.1)
project(pcid_fast LANGUAGES CXX)

option(PCID_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "pcid_fast uses vector extensions, so it needs GCC 12 or later, or Clang.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# The cmeel-eigen wheel keeps its files in a folder that CMake does not search.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import importlib.metadata as m; print(m.distribution('cmeel-eigen').locate_file('cmeel.prefix'))"
  OUTPUT_VARIABLE eigen_prefix
  OUTPUT_STRIP_TRAILING_WHITESPACE
  COMMAND_ERROR_IS_FATAL ANY)
find_package(Eigen3 3.4 CONFIG REQUIRED PATHS "${eigen_prefix}" NO_DEFAULT_PATH)

file(GLOB kernel_sources CONFIGURE_DEPENDS cpp/src/*.cpp)
file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)

# The bindings compile as one unit, so that pybind11 is parsed once.
set_source_files_properties(${kernel_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Each instruction set is a module of its own. Linked into one, they would share inline standard
# library code, and an AVX copy of it could run on a processor without AVX.
function(add_kernel_module name)
  pybind11_add_module(${name} NO_EXTRAS ${kernel_sources} ${binding_sources})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON)
  target_include_directories(${name} PRIVATE cpp/include)
  target_link_libraries(${name} PRIVATE Eigen3::Eigen Threads::Threads)
  target_compile_definitions(${name} PRIVATE PCID_MODULE=${name} EIGEN_MPL2_ONLY
                                             EIGEN_DONT_PARALLELIZE)
  target_compile_options(${name} PRIVATE -fno-math-errno -fno-trapping-math -Wall -Wextra -Wpedantic -Wshadow
                                         $<$<BOOL:${PCID_WERROR}>:-Werror> ${ARGN})
  install(TARGETS ${name} LIBRARY DESTINATION pcid_fast/_kernels)
endfunction()

add_kernel_module(_baseline)

include(CheckCXXSourceCompiles)
check_cxx_source_compiles("#ifndef __x86_64__\n#error\n#endif\nint main() {}" PCID_X86_64)
if(PCID_X86_64)
  add_kernel_module(_avx2 -mavx2 -mfma)
endif()
