/* Shared by the definitions of exp and the activations, and by their vector forms. */
#ifndef SB_MATH_EXP_CONSTANTS_H
#define SB_MATH_EXP_CONSTANTS_H

#define SB_EXP_LOWEST (-104.0f) /* exp rounds to zero here */
#define SB_EXP_HIGHEST 89.0f    /* and to infinity here */
#define SB_EXP_LOG2_E 0x1.715476p+0f
#define SB_EXP_LN2_HIGH 0x1.62e430p-1f
#define SB_EXP_LN2_LOW (-0x1.05c610p-29f)

/* 1/7!, 1/6!, ... 1/0! */
static const float sb_exp_series[] = {0x1.a01a02p-13f,
                                      0x1.6c16c2p-10f,
                                      0x1.111112p-7f,
                                      0x1.555556p-5f,
                                      0x1.555556p-3f,
                                      0.5f,
                                      1.0f,
                                      1.0f};

/* A softmax weight under this is zero, which keeps subnormals out of the sums that follow. */
#define SB_WEIGHT_FLOOR 0x1p-64f

/* -2 sqrt(2/pi), and that times 0.044715 */
#define SB_GELU_LINEAR (-0x1.988454p+0f)
#define SB_GELU_CUBIC (-0x1.2444f2p-4f)

#define SB_SQRT_HALF 0x1.6a09e6p-1f

/* log Φ(-a) for a from 0 to the tail's end, highest power first. It is a minimax fit, in which an
 * error counts by how far it moves GELU. */
#define SB_NORMAL_TAIL_END 6.0f
static const float sb_log_normal_tail[] = {-0x1.28aa20p-20f, 0x1.26dbaap-16f, -0x1.68a4f2p-14f,
                                           -0x1.8f2234p-13f, 0x1.482d1ep-8f,  -0x1.2aa218p-5f,
                                           -0x1.45eb72p-2f,  -0x1.9884a0p-1f, -0x1.62e430p-1f};

#endif
