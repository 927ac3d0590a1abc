cmake_minimum_required(VERSION 3.21)
project(conjugant LANGUAGES CXX)

if(MSVC OR NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "conjugant needs GCC or Clang: its lane type uses their vector extensions.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Eigen3 3.4 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
find_package(Threads REQUIRED)

# One extension module for each instruction-set level, from the same sources. They must not share
# a module: the linker would merge their copies of inline functions.
set(flags_baseline "")
set(flags_avx2 -mavx2 -mfma)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512vl -mprefer-vector-width=512)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  set(all_levels baseline avx2 avx512)
else()
  set(all_levels baseline)
endif()
set(CONJUGANT_LEVELS "${all_levels}" CACHE STRING "The instruction-set levels to build")
option(CONJUGANT_WERROR "Treat compiler warnings as errors" OFF)

add_compile_options(-Wall -Wextra -fno-math-errno -ffp-contract=fast $<$<BOOL:${CONJUGANT_WERROR}>:-Werror>)

set(CONJUGANT_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize")
if(CONJUGANT_SANITIZE)
  add_compile_options(-fsanitize=${CONJUGANT_SANITIZE} -fno-sanitize-recover=all -g1)
  # Tracking the lifetime of every lane temporary would make the kernels a hundred times slower.
  add_compile_options(-fno-sanitize-address-use-after-scope -fno-sanitize=null,pointer-overflow,object-size)
  add_link_options(-fsanitize=${CONJUGANT_SANITIZE})
endif()

# Ordering instructions before registers are assigned spares the wide lane type many spills.
set(optimisation $<$<CONFIG:Release>:-O3> $<$<CXX_COMPILER_ID:GNU>:-fschedule-insns -fsched-pressure>)
if(CONJUGANT_SANITIZE)
  set(optimisation "")
endif()
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/conjugant/*.cpp)
file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
list(FILTER binding_sources EXCLUDE REGEX "/probe\\.cpp$")
set_source_files_properties(${core_sources} PROPERTIES COMPILE_OPTIONS "${optimisation}")
# The bindings hold no arithmetic. As one file, and without full optimisation, they compile much faster.
set_source_files_properties(${binding_sources} PROPERTIES UNITY_GROUP bindings)

foreach(level IN LISTS CONJUGANT_LEVELS)
  if(NOT level IN_LIST all_levels)
    message(FATAL_ERROR "CONJUGANT_LEVELS has '${level}'; this processor family has: ${all_levels}")
  endif()
  pybind11_add_module(${level} NO_EXTRAS ${binding_sources} ${core_sources})
  set_target_properties(${level} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_include_directories(${level} PRIVATE cpp)
  target_compile_options(${level} PRIVATE ${flags_${level}})
  target_compile_definitions(${level} PRIVATE CONJUGANT_LEVEL=${level} EIGEN_MPL2_ONLY)
  target_link_libraries(${level} PRIVATE Eigen3::Eigen Threads::Threads)
  install(TARGETS ${level} DESTINATION conjugant/_core)
endforeach()

python_add_library(probe MODULE WITH_SOABI cpp/bindings/probe.cpp)
install(TARGETS probe DESTINATION conjugant/_core)
