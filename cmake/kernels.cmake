# Each kernel table is compiled for its own instruction set, and picked at run time.
option(SB_EMULATE_AVX512 "For tests: run the AVX-512 and AVX-VNNI kernels on plain C intrinsics" OFF)

function(compile_kernels file)
  set_source_files_properties(src/kernels/${file} PROPERTIES COMPILE_OPTIONS "${ARGN}")
endfunction()

set(avx2 -mavx2 -mfma -mf16c)
if(SB_EMULATE_AVX512)
  add_compile_definitions(SB_EMULATE_AVX512)
  set(avx512 ${avx2} -Wno-psabi -include ${PROJECT_SOURCE_DIR}/tests/emulation/avx512.h)
  set(avx_vnni -include ${PROJECT_SOURCE_DIR}/tests/emulation/avx_vnni.h)
else()
  set(avx_vnni -mavxvnni)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  set(vnni -mavx512vnni)
  set(bf16 -mavx512bf16)
endif()

# GCC's first scheduling pass hoists a patch's loads until its sums spill.
set(neon $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)

compile_kernels(x86/avx2.c ${avx2})
compile_kernels(x86/avx_vnni.c ${avx2} ${avx_vnni})
compile_kernels(x86/avx512.c ${avx512})
compile_kernels(x86/avx512_vnni.c ${avx512} ${vnni})
compile_kernels(x86/avx512_bf16.c ${avx512} ${bf16})
compile_kernels(arm/neon.c ${neon})
compile_kernels(arm/neon_dotprod.c ${neon} -march=armv8.2-a+dotprod)
compile_kernels(arm/neon_i8mm.c -march=armv8.2-a+dotprod+i8mm)
