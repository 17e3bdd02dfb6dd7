# These come after the user's CFLAGS, so that nothing there can fuse or reorder float arithmetic.
add_compile_options(-fno-fast-math -ffp-contract=off -fno-math-errno)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wdouble-promotion -Wformat=2 -Wno-format-nonliteral
                    -Wno-missing-field-initializers)
add_compile_definitions(_GNU_SOURCE _DARWIN_C_SOURCE)
if(SB_WERROR)
  add_compile_options(-Werror)
endif()
if(SB_SANITIZE)
  # Instrumented code is slow to optimise, so only the hot loops are, and a report needs only line
  # numbers. A fuzzer runs for long enough to repay the rest.
  if(SB_FUZZ)
    add_compile_options(-O1)
  else()
    add_compile_options(-O0)
    file(GLOB_RECURSE hot_sources CONFIGURE_DEPENDS src/base/*.c src/grammar/*.c src/json/*.c
         src/kernels/*.c src/math/*.c src/ops/*.c src/sample/*.c)
    set_source_files_properties(${hot_sources} PROPERTIES COMPILE_FLAGS -O1)
  endif()
  add_compile_options(-g1 -fno-omit-frame-pointer)
  add_compile_options(-fsanitize=${SB_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${SB_SANITIZE})
  add_compile_definitions(SB_SANITIZED)
  find_program(LLD ld.lld)
  if(LLD) # which links the sanitizer's runtime into sixty programs much sooner
    add_link_options(-fuse-ld=lld)
  endif()
endif()
