# Generated sources. The compilers read a copy of the project in the build folder, to which
# generate.py adds what the generators write. They are told the archs of their files, so they run
# last, and `km_add_source` waits for them.

macro(km_prepare_generators)
  set(KM_ORIGIN "${KM_SOURCE}")
  if(EXISTS "${KM_MODULES}/generators.json" AND KM_PROJECT_NEEDS
     AND NOT KM_BACKEND IN_LIST KM_PROJECT_PYTHON_ONLY)
    if(KM_BACKEND MATCHES "^(rocm|metal)$")
      km_fail("generators cannot be run for the ${KM_BACKEND} backend"
              "commit the files that they write, and remove [tool.kernmill.generate]")
    endif()
    set(KM_SOURCE "${KM_WORK}/view")
    set(KM_WAITING ON)
  endif()
endmacro()

# What `km_add_source` reads: its arguments, and then its caller's variables.
set(KM_SOURCE_STATE file language standard fixed own origin KM_TARGET KM_DIALECT)

function(km_postpone_source)
  get_property(earlier GLOBAL PROPERTY km_postponed)
  list(LENGTH earlier index)
  set_property(GLOBAL APPEND PROPERTY km_postponed ${index})
  foreach(name IN LISTS KM_SOURCE_STATE)
    set_property(GLOBAL PROPERTY "km_postponed ${index} ${name}" "${${name}}")
  endforeach()
  km_decode(line "${KM_TARGET}\t${file}\t${fixed} ${own}")
  string(REPLACE "\n" " " line "${line}")
  set_property(GLOBAL APPEND_STRING PROPERTY km_requests "${line}\n")
endfunction()

# generate.py answers with calls of this one.
function(km_resume_source index path)
  foreach(name IN LISTS KM_SOURCE_STATE)
    get_property(${name} GLOBAL PROPERTY "km_postponed ${index} ${name}")
  endforeach()
  km_add_source("${path}" ${language} ${standard} "${fixed}" "${own}" "${origin}")
endfunction()

function(km_run_generators)
  if(NOT KM_WAITING)
    return()
  endif()
  set(KM_WAITING OFF)
  get_property(requests GLOBAL PROPERTY km_requests)
  file(WRITE "${KM_WORK}/generate/requests.txt" "${requests}")
  set(cuda "")
  if(KM_BACKEND STREQUAL "cuda")
    km_series(cuda "${KM_COMPUTE}")
  endif()
  km_series(torch "${KM_TORCH}")
  km_python(python)
  execute_process(
    COMMAND "${python}" "${KM_MODULES}/generate.py" "${KM_ORIGIN}" "${KM_WORK}"
            "arch=${KM_CPU}" "backend=${KM_BACKEND}" "cuda=${cuda}" "torch=${torch}"
    RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    km_fail("the sources of ${KM_PROJECT_NAME} are not generated" "correct the error above")
  endif()
  include("${KM_WORK}/generate/answers.cmake")
endfunction()
