"""ATen operators that PyTorch may compute itself, since no batch can change their results.

An in-place variant goes by its plain name. Views, and anything on integers alone, need no entry.
"""

_CREATE = """
    empty empty_like empty_strided empty_permuted new_empty new_empty_strided zeros zeros_like
    new_zeros ones ones_like new_ones full full_like new_full scalar_tensor arange linspace eye
    fill zero _foreach_zero lift_fresh_copy _efficientzerotensor prims.scalar_tensor
    rand rand_like randn randn_like randint randint_like uniform normal random
"""
_MOVE = """
    clone copy _to_copy _unsafe_view _local_scalar_dense set resize resize_as squeeze unsqueeze t
    transpose as_strided detach unsafe_split unsafe_split_with_sizes split_with_sizes_copy cat stack
    repeat flip roll tril triu constant_pad_nd diag_embed embedding index _unsafe_index index_select
    index_copy index_fill gather take scatter masked_fill masked_select masked_scatter where
    select_scatter slice_scatter select_backward slice_backward diagonal_backward
    complex _conj_physical im2col pixel_shuffle pixel_unshuffle repeat_interleave
    reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d
    upsample_nearest1d upsample_nearest2d _upsample_nearest_exact1d _upsample_nearest_exact2d
"""
_COMPARE = """
    eq ne lt le gt ge equal allclose isnan isinf isposinf isneginf isin signbit all any nonzero
    count_nonzero logical_and logical_or logical_not logical_xor max min amax amin aminmax argmax
    argmin maximum minimum sort topk kthvalue median searchsorted bucketize _unique2 _assert_async
    clamp clamp_min clamp_max relu hardtanh threshold nan_to_num hardtanh_backward
    threshold_backward cummax cummin mode histc unique_consecutive unique_dim
    max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d
"""
_ROUND_ONCE = """
    mul reciprocal neg abs sign sgn copysign floor ceil round trunc frac frexp
    fmod remainder leaky_relu leaky_relu_backward _foreach_mul
"""
_ACCUMULATE_IN_INDEX_ORDER = """
    cumsum cumprod scatter_add scatter_reduce bincount embedding_dense_backward col2im
    unfold_backward avg_pool2d _adaptive_avg_pool2d avg_pool2d_backward
    _adaptive_avg_pool2d_backward max_pool2d_with_indices_backward max_pool3d_with_indices_backward
    adaptive_max_pool2d_backward reflection_pad1d_backward reflection_pad2d_backward
    replication_pad1d_backward replication_pad2d_backward upsample_nearest1d_backward
    upsample_nearest2d_backward upsample_linear1d_backward upsample_bilinear2d_backward
    upsample_bicubic2d_backward
"""
_SEE_NO_BATCH = """
    _fused_adam _fused_adamw _fused_sgd _fused_adagrad
    _weight_norm_interface _weight_norm_interface_backward
"""

EXACT = frozenset(
    " ".join(
        [_CREATE, _MOVE, _COMPARE, _ROUND_ONCE, _ACCUMULATE_IN_INDEX_ORDER, _SEE_NO_BATCH]
    ).split()
)

# On complex numbers these take several steps, which PyTorch fuses in some places.
EXACT_IF_REAL = frozenset(["mul", "div", "reciprocal", "abs", "sgn", "cumprod", "_foreach_mul"])

# These are exact only while the named argument has its default.
EXACT_WITHOUT = {
    "add": "alpha",
    "sub": "alpha",
    "rsub": "alpha",
    "index_add": "alpha",
    "div": "rounding_mode",
    "index_put": "accumulate",
    "_index_put_impl": "accumulate",
}
