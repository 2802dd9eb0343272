"""PIR's operators beside their legacy twins, for reading and for writing. `rows` explains the notation."""

# ruff: noqa: ISC004

_PLACE = " ~place:p=0"
_REDUCE = "X @axis>dim:LI=[0]/AxisTensor/AxisTensorList* -> Out | keepdim>keep_dim:b=False >reduce_all:b=False"
_CONV = "strides:I=[1,1] paddings:I=[0,0] padding_algorithm:s=EXPLICIT dilations:I=[1,1] groups:i=1 data_format:s=NCHW"
_POOL = (
    "strides:LI=[1,1] paddings:LI=[0,0] ceil_mode:b=False exclusive:b=True data_format:s=NCHW pooling_type:s "
    "global_pooling:b=False adaptive:b=False padding_algorithm:s=EXPLICIT"
)
_SHAPE = "@shape:L/ShapeTensor/ShapeTensorList*"
_BOUNDS = "@starts:LI/StartsTensor/StartsTensorList* @ends:LI/EndsTensor/EndsTensorList*"
_REGION = (
    "@starts:L=[]/StartsTensorList* @ends:L=[]/EndsTensorList* @steps:L=[]/StepsTensorList* -> Out | axes:L=[] "
    "decrease_axes:L=[] none_axes:L=[]"
)
_WINDOWS = "kernel_sizes:I strides:I paddings:I dilations:I"
_DEFORM = "-> Output | strides:I paddings:I dilations:I deformable_groups:i groups:i im2col_step:i"
_ROIS = "pooled_height:i=1 pooled_width:i=1 spatial_scale:f=1.0"
_NMS = "score_threshold:f nms_top_k:i keep_top_k:i normalized:b=True background_label:i=0"
_FFT = "X -> Out | axes:L normalization:s forward:b"
_DIAGONAL = "Input -> Out | offset:i=0 axis1:i=0 axis2:i=1"

TABLE = [
    # Elementwise
    (
        "abs acos acosh angle as_complex as_real asin asinh assign atan atanh bernoulli bitwise_not ceil conj cos cosh "
        "digamma eigvals erf erfinv exp expm1 floor imag isfinite>isfinite_v2 isinf>isinf_v2 isnan>isnan_v2 is_empty "
        "lgamma log log10 log1p log2 logical_not logsigmoid mean_all>mean poisson real reciprocal relu rsqrt sigmoid "
        "sign silu sin sinh softsign sqrt square squared_l2_norm tan tanh tanh_shrink trunc",
        "X -> Out",
    ),
    ("i0 i0e i1 i1e", "x -> out"),
    (
        "add>elementwise_add subtract>elementwise_sub multiply>elementwise_mul divide>elementwise_div elementwise_pow "
        "floor_divide>elementwise_floordiv remainder>elementwise_mod maximum>elementwise_max minimum>elementwise_min "
        "equal not_equal less_than less_equal greater_than greater_equal",
        "X Y -> Out | >axis:i=-1",
    ),
    (
        "fmax>elementwise_fmax fmin>elementwise_fmin heaviside>elementwise_heaviside bitwise_and bitwise_or "
        "bitwise_xor logical_and logical_or logical_xor equal_all complex bmm dot kron solve",
        "X Y -> Out",
    ),
    ("nextafter", "x y -> out"),
    ("polygamma", "x -> out | n:i"),
    ("atan2", "X1 X2 -> Out"),
    ("cast", "X -> Out | dtype>out_dtype:t"),
    ("scale", "X @scale:f=1.0/ScaleTensor -> Out | bias:f=0.0 bias_after_scale:b=True"),
    ("clip", "X @min:f/Min @max:f/Max -> Out"),
    ("pow", "X -> Out | y>factor:f=1.0"),
    ("increment", "X -> Out | value>step:f=1.0"),
    ("round", "X -> Out | !decimals:i=0"),
    ("rint>round", "X -> Out"),
    ("where", "Condition X Y -> Out"),
    ("lerp", "X Y Weight -> Out"),
    ("add_n>sum", "X* -> Out"),
    ("logit", "X -> Out | eps:df=1e-6"),
    # Activations
    ("relu6", "X -> Out | >threshold:f=6.0"),
    ("swish", "X -> Out | >beta:f=1.0"),
    ("hardswish>hard_swish", "X -> Out | >threshold:f=6.0 >scale:f=6.0 >offset:f=3.0"),
    ("hardsigmoid>hard_sigmoid", "X -> Out | slope:f=0.2 offset:f=0.5"),
    ("hardtanh>brelu", "X -> Out | t_min:f=0.0 t_max:f=24.0"),
    ("hardshrink>hard_shrink", "X -> Out | threshold:f=0.5"),
    ("softshrink", "X -> Out | threshold>lambda:f=0.5"),
    ("celu elu", "X -> Out | alpha:f=1.0"),
    ("selu", "X -> Out | scale:f=1.0507009873554805 alpha:f=1.6732632423543772"),
    ("gelu", "X -> Out | approximate:b=False"),
    ("leaky_relu", "X -> Out | negative_slope>alpha:df=0.02"),
    ("mish", "X -> Out | lambda>threshold:f=20.0"),
    ("softplus", "X -> Out | beta:df=1.0 threshold:df=20.0"),
    ("stanh", "X -> Out | scale_a:f=0.67 scale_b:f=1.7159"),
    ("thresholded_relu", "X -> Out | threshold:f=1.0 !value:f=0.0"),
    ("prelu", "X Alpha -> Out | data_format:s=NCHW mode:s=all"),
    ("rrelu", "X -> Out Noise | lower:f upper:f is_test:b=False"),
    ("maxout", "X -> Out | groups:i axis:i=1"),
    ("softmax log_softmax", "X -> Out | axis:i=-1"),
    # Along axes
    ("max>reduce_max min>reduce_min mean>reduce_mean", _REDUCE),
    ("sum>reduce_sum", _REDUCE + " dtype>out_dtype:t=-1"),
    ("prod>reduce_prod", _REDUCE + " ~reduce_all:b=False"),
    (
        "all>reduce_all any>reduce_any amax>reduce_amax amin>reduce_amin",
        "X -> Out | axis>dim:L=[0] keepdim>keep_dim:b=False >reduce_all:b=False",
    ),
    ("frobenius_norm", "X @axis>dim:LI=[0] -> Out | keep_dim:b=False reduce_all:b=False"),
    ("logsumexp", "X -> Out | axis:I=[0] keepdim:b=False reduce_all:b=False"),
    ("p_norm", "X -> Out | porder:f=2.0 axis:i=-1 epsilon:f=1e-12 keepdim:b=False asvector:b=False"),
    ("norm", "X -> Out Norm | axis:i epsilon:f=1e-10 is_test:b=False"),
    ("dist", "X Y -> Out | p:f=2.0"),
    ("argmax>arg_max argmin>arg_min", "X @axis:l=-1 -> Out | keepdims:b=False flatten:b=False dtype:t=-1"),
    ("argsort", "X -> Out Indices | axis:i=-1 descending:b=False ~stable:b=True"),
    ("topk>top_k_v2", "X @k:i=1/K -> Out Indices | axis:i=-1 largest:b=True sorted:b=True"),
    ("kthvalue", "X -> Out Indices | k:li=1 axis:i=-1 keepdim:b=False"),
    ("mode", "X -> Out Indices | axis:i=-1 keepdim:b=False"),
    ("cumsum", "X @axis:i=-1 -> Out | flatten:b=False exclusive:b=False reverse:b=False"),
    ("logcumsumexp", "X -> Out | axis:i=-1 flatten:b=False exclusive:b=False reverse:b=False"),
    ("cumprod", "X -> Out | dim:i !exclusive:b=False !reverse:b=False"),
    ("cummax cummin", "x -> out indices | axis:i=-1 dtype:t=3"),
    ("searchsorted", "SortedSequence Values -> Out | out_int32:b=False right:b=False"),
    ("bincount", "X Weights @minlength:i=0 -> Out"),
    (
        "unique",
        "X -> Out Indices Index Counts | return_index:b=False return_inverse:b=False return_counts:b=False axis:I=[] "
        "dtype:t=3 is_sorted:b=False",
    ),
    # Matrices
    ("matmul>matmul_v2", "X Y -> Out | transpose_x>trans_x:b=False transpose_y>trans_y:b=False"),
    (
        "legacy_matmul>matmul",
        "X Y -> Out | transpose_x>transpose_X:b=False transpose_y>transpose_Y:b=False alpha:f=1.0",
    ),
    ("matmul_with_flatten>mul", "X Y -> Out | x_num_col_dims:i=1 y_num_col_dims:i=1"),
    ("addmm", "Input X Y -> Out | beta>Beta:f=1.0 alpha>Alpha:f=1.0"),
    ("mv", "X Vec -> Out"),
    ("cross", "X Y -> Out | axis>dim:i=9"),
    ("bilinear>bilinear_tensor_product", "X Y Weight Bias -> Out"),
    ("einsum", "Operands* -> Out InnerCache* XShape* | equation:s"),
    ("inverse", "Input -> Output"),
    ("det>determinant slogdet>slogdeterminant numel>size shape", "Input -> Out"),
    ("cholesky", "X -> Out | upper:b=False"),
    ("matrix_power", "X -> Out | n:i"),
    ("eig", "X -> Eigenvalues Eigenvectors"),
    ("eigh", "X -> Eigenvalues Eigenvectors | UPLO:s=L"),
    ("triangular_solve", "X Y -> Out | upper:b=True transpose:b=False unitriangular:b=False"),
    ("svd", "X -> U S VH | full_matrices:b=False"),
    ("qr", "X -> Q R | mode:s=reduced"),
    ("tril>tril_triu", "X -> Out | diagonal:i=0 >lower:b=True"),
    ("triu>tril_triu", "X -> Out | diagonal:i=0 >lower:b=False"),
    ("diag>diag_v2", "X -> Out | offset:i=0 padding_value:f=0.0"),
    ("diag_embed", "Input -> Out | offset:i=0 dim1:i=-2 dim2:i=-1"),
    ("diagonal trace", _DIAGONAL),
    ("frame", "X -> Out | frame_length:i hop_length:i axis:i=-1"),
    ("overlap_add", "X -> Out | hop_length:i axis:i=-1"),
    ("fft_c2c", _FFT),
    ("fft_r2c", _FFT + " onesided:b"),
    ("fft_c2r", _FFT + " last_dim_size:l=0"),
    # Shapes
    ("reshape>reshape2 reshape", "X @shape:LI/Shape/ShapeTensor* -> Out"),
    ("flatten>flatten_contiguous_range", "X -> Out | start_axis:i=1 stop_axis:i=1"),
    ("squeeze>squeeze2 squeeze", "X @axis>axes:LI=[] -> Out"),
    ("unsqueeze>unsqueeze2 unsqueeze", "X @axis>axes:LI/AxesTensor/AxesTensorList* -> Out"),
    ("transpose>transpose2 transpose", "X -> Out | perm>axis:I"),
    ("expand>expand_v2", "X @shape:LI/Shape/expand_shapes_tensor* -> Out"),
    ("expand_as>expand_as_v2", "X Y -> Out | target_shape:LI=[]"),
    ("broadcast_tensors meshgrid", "X* -> Out*"),
    ("tile", "X @repeat_times:LI/RepeatTimes/repeat_times_tensor* -> Out"),
    ("repeat_interleave", "X -> Out | repeats>Repeats:i axis>dim:i=0 ~output_size:l=-1"),
    (
        "repeat_interleave_with_tensor_index>repeat_interleave",
        "X RepeatsTensor -> Out | axis>dim:i=0 ~output_size:l=-1",
    ),
    ("concat", "X* @axis:i=0/AxisTensor -> Out"),
    ("stack", "X* -> Y | axis:i=0"),
    ("split", "X @sections:LI/SectionsTensorList* @axis:i=0/AxisTensor -> Out* | >num:i=0"),
    ("split_with_num>split", "X @axis:i=0/AxisTensor -> Out* | num:i"),
    ("unbind", "X -> Out* | axis:i=0"),
    ("unstack", "X -> Y* | axis:i=0 num:i=0"),
    ("flip", "X -> Out | axis:I"),
    ("roll", "X @shifts:L/ShiftsTensor -> Out | axis:L=[]"),
    ("pad", "X @pad_value:f=0.0 -> Out | paddings:I"),
    ("pad3d", "X @paddings:LI/Paddings -> Out | mode:s=constant pad_value>value:df=0.0 data_format:s=NCDHW"),
    ("crop>crop_tensor", "X @shape:LI/Shape/ShapeTensor* @offsets:LI/Offsets/OffsetsTensor* -> Out"),
    # Indexing
    ("slice", f"Input {_BOUNDS} -> Out | axes:LI infer_flags:LI=[] decrease_axis:LI=[]"),
    ("strided_slice", f"Input {_BOUNDS} @strides:LI/StridesTensor/StridesTensorList* -> Out | axes:I"),
    ("set_value", f"Input {_REGION} shape:L=[] values:C"),
    ("set_value_with_tensor>set_value", f"Input ValueTensor {_REGION}"),
    ("gather", "X Index @axis:i=0/Axis -> Out"),
    ("gather_nd index_sample", "X Index -> Out"),
    ("index_select", "X Index -> Out | axis>dim:i=0"),
    ("take_along_axis", "Input Index -> Result | axis>Axis:i"),
    (
        "put_along_axis",
        "Input Index Value -> Result | axis>Axis:i reduce>Reduce:s=assign include_self>Include_self:b=True",
    ),
    ("scatter", "X Ids Updates -> Out | overwrite:b=True"),
    ("scatter_nd_add", "X Index Updates -> Out"),
    ("index_add", "X Index AddValue -> Out | axis:i=0"),
    ("index_put", "x indices* value -> out | accumulate:b=False"),
    ("masked_select", "X Mask -> Y"),
    ("nonzero>where_index", "Condition -> Out"),
    ("gather_tree", "Ids Parents -> Out"),
    ("viterbi_decode", "Input Transition Length -> Scores Path | include_bos_eos_tag:b=True"),
    ("embedding>lookup_table_v2", "Ids W -> Out | padding_idx:l=-1 ~sparse:b=False"),
    ("one_hot>one_hot_v2", "X @num_classes>depth:i/depth_tensor -> Out | >dtype:i=5"),
    ("sequence_mask", "X @max_len>maxlen:i=-1/MaxLenTensor -> Y | out_dtype:t"),
    # Sources
    ("full_with_tensor>fill_constant", f"ValueTensor {_SHAPE} -> Out | dtype:t=5"),
    ("full_like>fill_any_like", "X @value:df=0.0 -> Out | dtype:t=-1" + _PLACE),
    (
        "full_batch_size_like>fill_constant_batch_size_like",
        "Input -> Out | shape:I dtype:t=5 value:df=0.0 input_dim_idx:i=0 output_dim_idx:i=0" + _PLACE,
    ),
    ("empty", f"{_SHAPE} -> Out | dtype:t=5" + _PLACE),
    ("arange>range", "Start End Step -> Out | ~dtype:t=-1" + _PLACE),
    ("linspace", "Start Stop Num -> Out | dtype:t" + _PLACE),
    ("eye", "@num_rows:l @num_columns:l=-1 -> Out | dtype:t=5" + _PLACE),
    ("uniform>uniform_random", f"{_SHAPE} @min:f=-1.0 @max:f=1.0 -> Out | dtype:t=5 seed:i=0" + _PLACE),
    ("gaussian>gaussian_random", f"{_SHAPE} -> Out | mean:f=0.0 std:f=1.0 seed:i=0 dtype:t=5" + _PLACE),
    ("randint", f"{_SHAPE} -> Out | low:i high:i dtype:t=3" + _PLACE),
    ("randperm", "-> Out | n:i dtype:t=3" + _PLACE),
    ("multinomial", "X @num_samples:i=1 -> Out | replacement:b=False"),
    # Layers
    ("conv2d conv3d depthwise_conv2d", f"Input Filter -> Output | {_CONV}"),
    (
        "conv2d_transpose depthwise_conv2d_transpose",
        f"Input Filter @output_size:LI=[] -> Output | {_CONV} output_padding:I=[]",
    ),
    ("conv3d_transpose", f"Input Filter -> Output | {_CONV} output_padding:I=[] output_size:I=[]"),
    ("pool2d", f"X @kernel_size>ksize:LI -> Out | {_POOL}"),
    ("pool3d", f"X -> Out | kernel_size>ksize:LI {_POOL}"),
    (
        "max_pool2d_with_index max_pool3d_with_index",
        "X -> Out Mask | kernel_size>ksize:I strides:I=[1,1] paddings:I=[0,0] global_pooling:b=False adaptive:b=False "
        "!ceil_mode:b=False",
    ),
    (
        "unpool",
        "X Indices @output_size:LI -> Out | ksize:I strides:I padding>paddings:I data_format:s=NCHW "
        ">unpooling_type:s=max",
    ),
    (
        "batch_norm_>batch_norm batch_norm sync_batch_norm_>batch_norm sync_batch_norm_>sync_batch_norm",
        "X Mean Variance Scale Bias -> Y MeanOut VarianceOut SavedMean SavedVariance ReserveSpace | is_test:b=False "
        "momentum:f=0.9 epsilon:f=1e-5 data_format>data_layout:s=NCHW use_global_stats:b=False "
        "trainable_statistics:b=False",
    ),
    ("layer_norm", "X Scale Bias -> Y Mean Variance | epsilon:f=1e-5 begin_norm_axis:i=1"),
    ("group_norm", "X Scale Bias -> Y Mean Variance | epsilon:df=1e-5 groups:i data_format>data_layout:s=NCHW"),
    ("instance_norm", "X Scale Bias -> Y SavedMean SavedVariance | epsilon:f=1e-5"),
    ("lrn", "X -> Out MidOut | n:i=5 k:f=2.0 alpha:f=1e-4 beta:f=0.75 data_format:s=AnyLayout"),
    ("affine_channel", "X Scale Bias -> Out | data_layout:s=AnyLayout"),
    (
        "dropout",
        "X Seed @p>dropout_prob:f=0.5 -> Out Mask | is_test:b=False mode>dropout_implementation:s=downgrade_in_infer "
        "seed:i=0 fix_seed:b=False",
    ),
    (
        "rnn",
        "Input PreState* WeightList* SequenceLength - -> Out DropoutState State* Reserve | dropout_prob:f=0.0 "
        "is_bidirec:b=False input_size:i hidden_size:i num_layers:i=1 mode:s seed:i=0 is_test:b=False",
    ),
    (
        " ".join(
            f"{mode}_interp>{mode}_interp_v2" for mode in ("nearest", "linear", "bilinear", "trilinear", "bicubic")
        ),
        "X OutSize SizeTensor* Scale -> Out | data_format>data_layout:s=NCHW out_d:i=0 out_h:i=0 out_w:i=0 scale:DF=[] "
        "interp_method:s=bilinear align_corners:b=True align_mode:i=1",
    ),
    ("grid_sample>grid_sampler", "X Grid -> Output | mode:s=bilinear padding_mode:s=zeros align_corners:b=True"),
    ("affine_grid", "Theta @output_shape:LI/OutputShape -> Output | align_corners:b=True"),
    ("pixel_shuffle", "X -> Out | upscale_factor:i=1 data_format:s=NCHW"),
    ("pixel_unshuffle", "X -> Out | downscale_factor:i=1 data_format:s=NCHW"),
    ("channel_shuffle", "X -> Out | groups:i data_format:s=NCHW"),
    ("temporal_shift", "X -> Out | seg_num:i shift_ratio:f=0.25 data_format:s=NCHW"),
    ("unfold", f"X -> Y | {_WINDOWS}"),
    ("fold", f"X -> Y | output_sizes:I {_WINDOWS}"),
    # Losses
    (
        "cross_entropy_with_softmax>softmax_with_cross_entropy",
        "Logits Label -> Softmax Loss | soft_label:b=False use_softmax:b=True numeric_stable_mode:b=True "
        "ignore_index:i=-100 axis:i=-1",
    ),
    ("sigmoid_cross_entropy_with_logits", "X Label pos_weight -> Out | normalize:b=False ignore_index:i=-100"),
    ("bce_loss", "X Label -> Out"),
    ("huber_loss", "X Y -> Out Residual | delta:f"),
    ("label_smooth", "X PriorDist -> Out | epsilon:f=0.0"),
    # Detection
    ("deformable_conv", f"Input Offset Filter Mask {_DEFORM}"),
    ("deformable_conv>deformable_conv_v1", f"Input Offset Filter - {_DEFORM}"),
    ("roi_align", f"X ROIs RoisNum -> Out | {_ROIS} sampling_ratio:i=-1 aligned:b=False"),
    ("roi_pool", f"X ROIs RoisNum -> Out Argmax | {_ROIS}"),
    ("psroi_pool", f"X ROIs RoisNum -> Out | {_ROIS} output_channels:i"),
    ("nms", "Boxes -> KeepBoxesIdxs | threshold>iou_threshold:f=1.0"),
    (
        "multiclass_nms3 multiclass_nms3>multiclass_nms2 multiclass_nms3>multiclass_nms",
        f"BBoxes Scores RoisNum -> Out Index NmsRoisNum | {_NMS} nms_threshold:f=0.3 nms_eta:f=1.0",
    ),
    (
        "matrix_nms",
        f"BBoxes Scores -> Out Index RoisNum | {_NMS} post_threshold:f=0.0 use_gaussian:b=False gaussian_sigma:f=2.0",
    ),
    (
        "yolo_box",
        "X ImgSize -> Boxes Scores | anchors:I class_num:i conf_thresh:f=0.01 downsample_ratio:i=32 clip_bbox:b=True "
        "scale_x_y:f=1.0 iou_aware:b=False iou_aware_factor:f=0.5",
    ),
    (
        "prior_box",
        "Input Image -> Boxes Variances | min_sizes:F max_sizes:F=[] aspect_ratios:F=[] variances:F=[] flip:b=True "
        "clip:b=True step_w:f=0.0 step_h:f=0.0 offset:f=0.5 min_max_aspect_ratios_order:b=False",
    ),
    (
        "box_coder",
        "PriorBox PriorBoxVar TargetBox -> OutputBox | code_type:s=encode_center_size box_normalized:b=True axis:i=0 "
        "variance:F=[]",
    ),
    ("anchor_generator", "Input -> Anchors Variances | anchor_sizes:F aspect_ratios:F variances:F stride:F offset:f"),
    ("box_clip", "Input ImInfo -> Output"),
    (
        "generate_proposals>generate_proposals_v2",
        "Scores BboxDeltas ImShape Anchors Variances -> RpnRois RpnRoiProbs RpnRoisNum | pre_nms_top_n>pre_nms_topN:i "
        "post_nms_top_n>post_nms_topN:i nms_thresh:f min_size:f eta:f pixel_offset:b=True",
    ),
    (
        "distribute_fpn_proposals",
        "FpnRois RoisNum -> MultiFpnRois* MultiLevelRoIsNum* RestoreIndex | min_level:i max_level:i refer_level:i "
        "refer_scale:i pixel_offset:b=True",
    ),
    # Arrays, and ops that are there for their effects
    ("array_length>lod_array_length", "X -> Out"),
    ("array_read>read_from_array", "X I -> Out"),
    ("array_to_tensor>tensor_array_to_tensor", "X -> Out OutIndex | axis:i=0 use_stack:b=False"),
    ("assert", "Cond Data* -> | summarize:l=-1"),
    (
        "print",
        "In -> Out | first_n:i=-1 message:s= summarize:i=20 print_tensor_name:b=True print_tensor_type:b=True "
        "print_tensor_shape:b=True print_tensor_layout:b=True print_tensor_lod:b=True print_phase:s=BOTH "
        "is_forward:b=True",
    ),
]
