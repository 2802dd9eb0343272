"""The public functions that have no derivative to check, by their last names. Every other one must pass the sweep."""

_KINDS = {
    "give booleans or integers": """
        all allclose any argmax argmin argsort argwhere bitwise_and bitwise_and_ bitwise_invert bitwise_invert_
        bitwise_left_shift bitwise_left_shift_ bitwise_or bitwise_or_ bitwise_right_shift bitwise_right_shift_
        bitwise_xor bitwise_xor_ bool bucketize byte char class_center_sample count_nonzero eq equal equal_ equal_all
        gather_tree gcd gcd_ ge graph_reindex graph_sample_neighbors greater greater_equal_ greater_than_ histogram int
        int16 int64 isclose isfinite isin isinf isnan isneginf isposinf isreal lcm lcm_ le less less_ less_equal_
        logical_and logical_and_ logical_not logical_not_ logical_or logical_or_ logical_xor logical_xor_ matrix_rank ne
        nms nonzero not_equal_ reindex_graph reindex_heter_graph sample_neighbors searchsorted sequence_mask shard_index
        signbit tril_indices triu_indices weighted_sample_neighbors
    """,
    "make or draw new values": """
        arange as_tensor asarray bernoulli binomial create_parameter create_tensor decode_jpeg empty empty_like eye
        fftfreq from_dlpack from_numpy full full_like linspace load logspace multinomial new_empty new_full new_ones
        new_zeros one_hot ones ones_like prior_box rand rand_like randint randint_like randn randn_like randperm range
        read_file rfftfreq standard_gamma standard_normal to_tensor top_p_sampling uniform zero_ zeros zeros_like
    """,
    "pass no gradient on": """
        apply apply_ box_coder detach detach_ distribute_fpn_proposals floor_divide generate_proposals
        histogram_bin_edges matrix_nms nextafter set_value unique unique_consecutive yolo_box
    """,
    "are `cast` to a type too narrow for finite differences": "bfloat16 cfloat float float16",
    "need a GPU or a sparse tensor": """
        coalesce cols crows cuda get_selected_rows indices nnz pin_memory rows to_dense to_sparse_coo to_sparse_csr
        values
    """,
    "describe a tensor or manage its state": """
        backward broadcast_shape broadcast_shapes check_shape clear_grad clear_gradient data_ptr dense_dim dim
        element_size get_map_tensor get_strides get_tensor grad gradient is_coalesced is_complex is_contiguous is_dense
        is_dist is_empty is_floating_point is_integer is_same_shape is_selected_rows is_tensor item numel numpy rank
        reconstruct_from_ register_hook requires_grad_ retain_grads save set_string_list set_tensor set_vocab shape
        sparse_dim stride to_dlpack tolist
    """,
    "are settings": """
        disable_signal_handler disable_static enable_static get_cuda_rng_state get_cudnn_version get_default_device
        get_default_dtype get_device get_flags get_rng_state in_dynamic_mode is_compiled_with_cinn is_compiled_with_cuda
        is_compiled_with_custom_device is_compiled_with_distribute is_grad_enabled manual_seed sdp_kernel seed
        set_cuda_rng_state set_default_device set_default_dtype set_device set_flags set_printoptions set_rng_state
    """,
}
WITHOUT_A_GRADIENT = {name for names in _KINDS.values() for name in names.split()}
