"""samebits/blueprint.h"""

from ctypes import POINTER, Structure, c_bool, c_char_p, c_float, c_int, c_uint32

from samebits._c.base import Fallible

SB_BLUEPRINT_LAYERS, SB_BLUEPRINT_FREQUENCIES = 256, 512


class sb_blueprint_rope(Structure):
    _fields_ = [("frequencies", c_float * SB_BLUEPRINT_FREQUENCIES), ("magnitude", c_float)]


class sb_blueprint(Structure):
    _fields_ = [
        ("architecture", c_char_p),
        ("vocabulary_size", c_uint32),
        ("layers", c_uint32),
        ("hidden_size", c_uint32),
        ("mlp_size", c_uint32),
        ("heads", c_uint32),
        ("kv_heads", c_uint32),
        ("head_size", c_uint32),
        ("tied", c_bool),
        ("qkv_bias", c_bool),
        ("attention_output_bias", c_bool),
        ("mlp_bias", c_bool),
        ("normalises_heads", c_bool),
        ("activation", c_int),
        ("norm_epsilon", c_float),
        ("attention_scale", c_float),
        ("windows", c_uint32 * SB_BLUEPRINT_LAYERS),
        ("rope", sb_blueprint_rope),
        ("sliding_rope", sb_blueprint_rope),
    ]


sb_blueprint_read = Fallible("sb_blueprint_read", c_char_p, POINTER(sb_blueprint))
sb_model_check_file = Fallible("sb_model_check_file", c_char_p, c_char_p)
