"""The output slots and the attributes of the legacy ops that are written, as Paddle 2.6.2 declares them."""

from __future__ import annotations

import functools
import operator
from ast import literal_eval
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from sampan._formats.program_desc import Attr, AttrType

# An attribute is name:kind, and a capital kind is a list. One that is not given is 0, empty, or as after its `=`.
_KINDS: dict[str, tuple[AttrType, Callable[[Any], Any]]] = {
    "i": (AttrType.INT, operator.index), "l": (AttrType.LONG, operator.index), "f": (AttrType.FLOAT, float),
    "s": (AttrType.STRING, str), "b": (AttrType.BOOLEAN, bool), "I": (AttrType.INTS, int), "L": (AttrType.LONGS, int),
    "F": (AttrType.FLOATS, float), "D": (AttrType.FLOAT64S, float), "C": (AttrType.SCALARS, float),
}  # fmt: skip
_TABLE = """
abs acos acosh asin asinh assign atan atan2 atanh bitwise_and bitwise_not bitwise_or bitwise_xor ceil complex conj cos
    cosh determinant digamma eigvals erf erfinv exp expm1 floor gather_tree imag isfinite_v2 isinf_v2
    isnan_v2 lgamma lod_array_length log log10 log1p log2 logical_and logical_not logical_or logical_xor logsigmoid
    poisson range read_from_array real reciprocal relu relu6 rsqrt scatter_nd_add select_input shape sigmoid sign silu
    sin sinh slogdeterminant softsign solve sqrt square tan tanh tanh_shrink trunc where where_index write_to_array ->
    Out
affine_grid -> Output ; output_shape:I align_corners:b
anchor_generator -> Anchors Variances ; anchor_sizes:F aspect_ratios:F variances:F stride:F offset:f=0.5
arg_max arg_min -> Out ; axis:l keepdims:b flatten:b dtype:i
argsort -> Out Indices ; axis:i=-1 descending:b
assign_value -> Out ; shape:I dtype:i bool_values:I fp32_values:F fp64_values:D int32_values:I int64_values:L
batch_norm -> Y MeanOut VarianceOut SavedMean SavedVariance ; is_test:b momentum:f=0.9 epsilon:f data_layout:s=NCHW
    use_global_stats:b trainable_statistics:b
bicubic_interp_v2 bilinear_interp_v2 linear_interp_v2 nearest_interp_v2 trilinear_interp_v2 -> Out ;
    data_layout:s=NCHW out_d:i out_h:i out_w:i scale:F interp_method:s align_corners:b align_mode:i
box_coder -> OutputBox ; code_type:s box_normalized:b axis:i variance:F
brelu -> Out ; t_min:f t_max:f
cast -> Out ; out_dtype:i in_dtype:i use_mkldnn:b
celu elu leaky_relu -> Out ; alpha:f
cholesky -> Out ; upper:b
clip -> Out ; min:f max:f
concat gather -> Out ; axis:i
conditional_block -> Out Scope ; is_scalar_condition:b
conv2d -> Output ; strides:I paddings:I padding_algorithm:s=EXPLICIT dilations:I groups:i data_format:s=NCHW
conv2d_transpose conv3d_transpose -> Output ; strides:I paddings:I output_padding:I output_size:I
    padding_algorithm:s=EXPLICIT groups:i dilations:I data_format:s=NCHW
conv3d -> Output ; strides:I paddings:I padding_algorithm:s=EXPLICIT groups:i dilations:I data_format:s=NCDHW
cummax cummin -> out indices ; axis:i=-1 dtype:i
cumprod -> Out ; dim:i
cumsum logcumsumexp -> Out ; axis:i=-1 flatten:b exclusive:b reverse:b
deformable_conv -> Output ; strides:I paddings:I dilations:I deformable_groups:i groups:i im2col_step:i
deformable_conv_v1 -> Output ; strides:I paddings:I dilations:I groups:i deformable_groups:i im2col_step:i
depthwise_conv2d -> Output ; strides:I paddings:I padding_algorithm:s=EXPLICIT groups:i dilations:I data_format:s=NCHW
diagonal -> Out ; offset:i axis1:i axis2:i
distribute_fpn_proposals -> MultiFpnRois RestoreIndex MultiLevelRoIsNum ; min_level:i max_level:i refer_level:i
    refer_scale:i pixel_offset:b
dropout -> Out Mask ; dropout_prob:f is_test:b dropout_implementation:s
eig -> Eigenvalues Eigenvectors
eigh -> Eigenvalues Eigenvectors ; UPLO:s
elementwise_add elementwise_div elementwise_floordiv elementwise_max elementwise_min elementwise_mod elementwise_mul
    elementwise_pow elementwise_sub equal less_equal less_than log_softmax not_equal softmax -> Out ; axis:i=-1
expand_v2 -> Out ; shape:I
fft_c2c -> Out ; axes:L normalization:s forward:b
fft_c2r -> Out ; axes:L normalization:s forward:b last_dim_size:l
fft_r2c -> Out ; axes:L normalization:s forward:b onesided:b
fill_constant -> Out ; dtype:i shape:L value:f str_value:s place_type:i=-1
flip -> Out ; axis:I
fold -> Y ; output_sizes:I kernel_sizes:I strides:I paddings:I dilations:I
frame -> Out ; frame_length:i hop_length:i axis:i=-1
gaussian_random -> Out ; shape:L mean:f std:f seed:i dtype:i
gelu -> Out ; approximate:b
generate_proposals_v2 -> RpnRois RpnRoiProbs RpnRoisNum ; pre_nms_topN:i post_nms_topN:i nms_thresh:f min_size:f eta:f
    pixel_offset:b
grid_sampler -> Output ; mode:s padding_mode:s align_corners:b
group_norm -> Y Mean Variance ; epsilon:f groups:i data_layout:s=NCHW
hard_shrink -> Out ; threshold:f=0.5
hard_sigmoid -> Out ; slope:f offset:f=0.5
hard_swish -> Out ; threshold:f=6.0 scale:f=6.0 offset:f=3.0
i0 i0e i1 i1e nextafter -> out
instance_norm -> Y SavedMean SavedVariance ; epsilon:f
inverse -> Output
layer_norm -> Y Mean Variance ; epsilon:f begin_norm_axis:i
lookup_table_v2 -> Out ; padding_idx:l
matmul_v2 -> Out ; trans_x:b trans_y:b
matrix_nms -> Out Index RoisNum ; score_threshold:f nms_top_k:i keep_top_k:i post_threshold:f use_gaussian:b
    gaussian_sigma:f background_label:i normalized:b
max_pool2d_with_index max_pool3d_with_index -> Out Mask ; ksize:I strides:I paddings:I global_pooling:b adaptive:b
mish -> Out ; threshold:f=20.0
mode -> Out Indices ; axis:i=-1 keepdim:b
multiclass_nms3 -> Out Index NmsRoisNum ; score_threshold:f nms_top_k:i keep_top_k:i nms_threshold:f normalized:b
    nms_eta:f background_label:i
nms -> KeepBoxesIdxs ; iou_threshold:f
one_hot_v2 -> Out ; depth:i dtype:i allow_out_of_range:b
overlap_add -> Out ; hop_length:i axis:i=-1
pad -> Out ; paddings:I pad_value:f
pad3d -> Out ; paddings:I mode:s value:f data_format:s=NCDHW
pixel_shuffle -> Out ; upscale_factor:i data_format:s=NCHW
pixel_unshuffle -> Out ; downscale_factor:i data_format:s=NCHW
polygamma -> out ; n:i
pool2d -> Out ; ksize:I strides:I paddings:I ceil_mode:b exclusive:b=True data_format:s=NCHW pooling_type:s
    global_pooling:b adaptive:b padding_algorithm:s=EXPLICIT
pool3d -> Out ; ksize:I strides:I paddings:I ceil_mode:b exclusive:b=True data_format:s=NCDHW pooling_type:s
    global_pooling:b adaptive:b padding_algorithm:s=EXPLICIT
pow -> Out ; factor:f
prelu -> Out ; data_format:s=NCHW mode:s
prior_box -> Boxes Variances ; min_sizes:F max_sizes:F aspect_ratios:F variances:F flip:b clip:b step_w:f step_h:f
    offset:f=0.5 min_max_aspect_ratios_order:b
psroi_pool -> Out ; pooled_height:i pooled_width:i output_channels:i spatial_scale:f
put_along_axis -> Result ; Axis:i Reduce:s Include_self:b
qr -> Q R ; mode:s
reduce_max reduce_mean reduce_min reduce_prod reduce_sum -> Out ; dim:I keep_dim:b reduce_all:b in_dtype:i=-1
    out_dtype:i=-1
reshape2 -> Out XShape ; shape:I
rnn -> Out DropoutState State Reserve ; dropout_prob:f is_bidirec:b input_size:i hidden_size:i num_layers:i mode:s
    seed:i is_test:b
roi_align -> Out ; pooled_height:i pooled_width:i spatial_scale:f sampling_ratio:i aligned:b
roi_pool -> Out Argmax ; pooled_height:i pooled_width:i spatial_scale:f
roll -> Out ; shifts:L axis:L
scale -> Out ; scale:f=1.0 bias:f bias_after_scale:b=True
scatter -> Out ; overwrite:b
searchsorted -> Out ; out_int32:b right:b
selu -> Out ; scale:f=1.050701 alpha:f
set_value -> Out ; dtype:i axes:L starts:L ends:L steps:L decrease_axes:L none_axes:L values:C shape:L
slice -> Out ; axes:I starts:I ends:I infer_flags:I decrease_axis:I
softplus -> Out ; beta:f threshold:f=20.0
softshrink -> Out ; lambda:f
split -> Out ; sections:I num:i axis:i
squeeze2 unsqueeze2 -> Out XShape ; axes:I
stack -> Y ; axis:i
strided_slice -> Out ; axes:I starts:I ends:I strides:I infer_flags:I decrease_axis:I
svd -> U S VH ; full_matrices:b
temporal_shift -> Out ; seg_num:i shift_ratio:f data_format:s=NCHW
tensor_array_to_tensor -> Out OutIndex ; axis:i use_stack:b
tile -> Out ; repeat_times:I
top_k_v2 -> Out Indices ; k:i axis:i=-1 largest:b sorted:b
transpose2 -> Out XShape ; axis:I
triangular_solve -> Out ; upper:b transpose:b unitriangular:b
tril_triu -> Out ; diagonal:i lower:b
unfold -> Y ; kernel_sizes:I strides:I paddings:I dilations:I
uniform_random -> Out ; shape:L dtype:i min:f max:f seed:i diag_num:i diag_step:i diag_val:f=1.0
unique -> Out Indices Index Counts ; return_index:b return_inverse:b return_counts:b axis:I dtype:i is_sorted:b
viterbi_decode -> Scores Path ; include_bos_eos_tag:b
while -> Out StepScopes ; is_test:b
yolo_box -> Boxes Scores ; anchors:I class_num:i conf_thresh:f downsample_ratio:i clip_bbox:b scale_x_y:f iou_aware:b
    iou_aware_factor:f
"""


class Signature(NamedTuple):
    outputs: list[str]
    attrs: list[str]

    def attributes(self, given: Mapping[str, Any]) -> dict[str, Attr]:
        """All of them, since Paddle's passes over a loaded program fill in none."""
        attrs = {}
        for entry in self.attrs:
            name, _, rest = entry.partition(":")
            kind, _, usual = rest.partition("=")
            type_, convert = _KINDS[kind]
            if kind.isupper():
                attrs[name] = Attr(type_, list(map(convert, given.get(name) or ())))
            else:
                attrs[name] = Attr(
                    type_, convert(given.get(name, usual if kind == "s" else literal_eval(usual or "0")))
                )
        return attrs


@functools.cache
def table() -> dict[str, Signature]:
    rows = (line.partition(" -> ") for line in _TABLE.replace("\n    ", " ").strip().splitlines())
    return {
        type_: Signature(*[part.split() for part in rest.partition(" ; ")[::2]])
        for types, _, rest in rows
        for type_ in types.split()
    }


def of(type_: str) -> Signature:
    return table()[type_]
