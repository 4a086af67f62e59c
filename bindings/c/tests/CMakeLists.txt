# Builds an example against each library of the installed package.
cmake_minimum_required(VERSION 3.16)
project(evc_users C)

find_package(evc 999 QUIET)
if(evc_FOUND)
  message(FATAL_ERROR "the package serves a request for a later version")
endif()

find_package(evc 0.1 REQUIRED)
foreach(library evc static)
  add_executable(count_${library} ../examples/count.c)
  target_link_libraries(count_${library} PRIVATE evc::${library})
endforeach()
