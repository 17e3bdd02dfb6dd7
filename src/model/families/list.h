/* Every family: its SB_ARCH_ constant, and the sb_NAME_family that a file here defines. This list
 * is included once for each meaning of SB_FAMILY. */
SB_FAMILY(GPT2, gpt2)
SB_FAMILY(LLAMA, llama)
SB_FAMILY(MISTRAL, mistral)
SB_FAMILY(QWEN2, qwen2)
SB_FAMILY(QWEN3, qwen3)
SB_FAMILY(QWEN3_MOE, qwen3_moe)
SB_FAMILY(GEMMA3, gemma3)
