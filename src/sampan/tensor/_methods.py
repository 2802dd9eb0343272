"""The functions that are also methods of Tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sampan import _former_homes
from sampan._engine.core import dtypes
from sampan._engine.core import tensor as engine
from sampan.tensor import (
    _attributes,
    _binary,
    _chances,
    _combining,
    _constructors,
    _creation,
    _decompositions,
    _distances,
    _einsum,
    _gathering,
    _histograms,
    _indexing,
    _joining,
    _labels,
    _logic,
    _numbers,
    _products,
    _reductions,
    _refilling,
    _running,
    _scattering,
    _searching,
    _shapes,
    _signals,
    _solving,
    _sorting,
    _special,
    _stacking,
    _statistics,
    _strides,
    _unary,
    _writing,
)
from sampan.tensor._idioms import caster, maker, new_full, softmax

if TYPE_CHECKING:
    pass


class Methods(engine.Tensor):
    clone = _creation.clone
    diag = _creation.diag
    tril = _creation.tril
    tril_ = _creation.tril_
    triu = _creation.triu
    triu_ = _creation.triu_

    abs = _unary.abs
    abs_ = _unary.abs_
    acos = _unary.acos
    acos_ = _unary.acos_
    acosh = _unary.acosh
    acosh_ = _unary.acosh_
    asin = _unary.asin
    asin_ = _unary.asin_
    asinh = _unary.asinh
    asinh_ = _unary.asinh_
    atan = _unary.atan
    atan_ = _unary.atan_
    atanh = _unary.atanh
    atanh_ = _unary.atanh_
    ceil = _unary.ceil
    ceil_ = _unary.ceil_
    conj = _unary.conj
    cos = _unary.cos
    cos_ = _unary.cos_
    cosh = _unary.cosh
    cosh_ = _unary.cosh_
    erf = _unary.erf
    erfinv = _unary.erfinv
    erfinv_ = _unary.erfinv_
    exp = _unary.exp
    exp_ = _unary.exp_
    expm1 = _unary.expm1
    floor = _unary.floor
    floor_ = _unary.floor_
    frac = _unary.frac
    frac_ = _unary.frac_
    isfinite = _unary.isfinite
    isinf = _unary.isinf
    isnan = _unary.isnan
    log = _unary.log
    log10 = _unary.log10
    log10_ = _unary.log10_
    log1p = _unary.log1p
    log1p_ = _unary.log1p_
    log2 = _unary.log2
    log2_ = _unary.log2_
    log_ = _unary.log_
    nan_to_num = _unary.nan_to_num
    nan_to_num_ = _unary.nan_to_num_
    neg = _unary.neg
    neg_ = _unary.neg_
    reciprocal = _unary.reciprocal
    reciprocal_ = _unary.reciprocal_
    round = _unary.round
    round_ = _unary.round_
    rsqrt = _unary.rsqrt
    rsqrt_ = _unary.rsqrt_
    sigmoid = _unary.sigmoid
    sigmoid_ = _unary.sigmoid_
    sign = _unary.sign
    sin = _unary.sin
    sin_ = _unary.sin_
    sinh = _unary.sinh
    sinh_ = _unary.sinh_
    sqrt = _unary.sqrt
    sqrt_ = _unary.sqrt_
    square = _unary.square
    square_ = _unary.square_
    tan = _unary.tan
    tan_ = _unary.tan_
    tanh = _unary.tanh
    tanh_ = _unary.tanh_
    trunc = _unary.trunc
    trunc_ = _unary.trunc_

    add = _binary.add
    add_ = _binary.add_
    add_n = _binary.add_n
    atan2 = _binary.atan2
    broadcast_shape = _binary.broadcast_shape
    broadcast_shapes = _binary.broadcast_shapes
    clamp = _binary.clamp
    clamp_ = _binary.clamp_
    clip = _binary.clip
    clip_ = _binary.clip_
    div = _binary.div
    div_ = _binary.div_
    divide = _binary.divide
    divide_ = _binary.divide_
    floor_divide = _binary.floor_divide
    floor_divide_ = _binary.floor_divide_
    floor_mod = _binary.floor_mod
    floor_mod_ = _binary.floor_mod_
    increment = _binary.increment
    lerp = _binary.lerp
    lerp_ = _binary.lerp_
    maximum = _binary.maximum
    minimum = _binary.minimum
    mod = _binary.mod
    mod_ = _binary.mod_
    mul = _binary.mul
    mul_ = _binary.mul_
    multiply = _binary.multiply
    multiply_ = _binary.multiply_
    pow = _binary.pow
    pow_ = _binary.pow_
    remainder = _binary.remainder
    remainder_ = _binary.remainder_
    scale = _binary.scale
    scale_ = _binary.scale_
    sub = _binary.sub
    sub_ = _binary.sub_
    subtract = _binary.subtract
    subtract_ = _binary.subtract_
    true_divide = _binary.true_divide

    all = _reductions.all
    amax = _reductions.amax
    amin = _reductions.amin
    any = _reductions.any
    count_nonzero = _reductions.count_nonzero
    logsumexp = _reductions.logsumexp
    max = _reductions.max
    min = _reductions.min
    nanmean = _reductions.nanmean
    nansum = _reductions.nansum
    prod = _reductions.prod
    reduce_as = _reductions.reduce_as
    renorm = _reductions.renorm
    renorm_ = _reductions.renorm_
    sum = _reductions.sum
    trace = _reductions.trace

    mean = _statistics.mean
    median = _statistics.median
    nanmedian = _statistics.nanmedian
    nanquantile = _statistics.nanquantile
    numel = _statistics.numel
    quantile = _statistics.quantile
    std = _statistics.std
    var = _statistics.var

    digamma = _special.digamma
    digamma_ = _special.digamma_
    gammainc = _special.gammainc
    gammainc_ = _special.gammainc_
    gammaincc = _special.gammaincc
    gammaincc_ = _special.gammaincc_
    gammaln = _special.gammaln
    gammaln_ = _special.gammaln_
    i0 = _special.i0
    i0_ = _special.i0_
    i0e = _special.i0e
    i1 = _special.i1
    i1e = _special.i1e
    lgamma = _special.lgamma
    lgamma_ = _special.lgamma_
    logit = _special.logit
    logit_ = _special.logit_
    multigammaln = _special.multigammaln
    multigammaln_ = _special.multigammaln_
    polygamma = _special.polygamma
    polygamma_ = _special.polygamma_
    sinc = _special.sinc
    sinc_ = _special.sinc_
    stanh = _special.stanh

    cummax = _running.cummax
    cummin = _running.cummin
    cumprod = _running.cumprod
    cumprod_ = _running.cumprod_
    cumsum = _running.cumsum
    cumsum_ = _running.cumsum_
    cumulative_trapezoid = _running.cumulative_trapezoid
    diff = _running.diff
    logcumsumexp = _running.logcumsumexp
    trapezoid = _running.trapezoid

    angle = _numbers.angle
    bitwise_left_shift = _numbers.bitwise_left_shift
    bitwise_left_shift_ = _numbers.bitwise_left_shift_
    bitwise_right_shift = _numbers.bitwise_right_shift
    bitwise_right_shift_ = _numbers.bitwise_right_shift_
    copysign = _numbers.copysign
    copysign_ = _numbers.copysign_
    deg2rad = _numbers.deg2rad
    fmax = _numbers.fmax
    fmin = _numbers.fmin
    frexp = _numbers.frexp
    gcd = _numbers.gcd
    gcd_ = _numbers.gcd_
    heaviside = _numbers.heaviside
    hypot = _numbers.hypot
    hypot_ = _numbers.hypot_
    isneginf = _numbers.isneginf
    isposinf = _numbers.isposinf
    isreal = _numbers.isreal
    lcm = _numbers.lcm
    lcm_ = _numbers.lcm_
    ldexp = _numbers.ldexp
    ldexp_ = _numbers.ldexp_
    logaddexp = _numbers.logaddexp
    negative = _numbers.negative
    nextafter = _numbers.nextafter
    rad2deg = _numbers.rad2deg
    sgn = _numbers.sgn
    signbit = _numbers.signbit

    baddbmm = _combining.baddbmm
    baddbmm_ = _combining.baddbmm_
    combinations = _combining.combinations
    inner = _combining.inner
    multiplex = _combining.multiplex
    vander = _combining.vander

    argwhere = _searching.argwhere
    bucketize = _searching.bucketize
    isin = _searching.isin
    kthvalue = _searching.kthvalue
    mode = _searching.mode
    msort = _searching.msort

    allclose = _logic.allclose
    bitwise_and = _logic.bitwise_and
    bitwise_and_ = _logic.bitwise_and_
    bitwise_invert = _logic.bitwise_invert
    bitwise_invert_ = _logic.bitwise_invert_
    bitwise_not = _logic.bitwise_not
    bitwise_not_ = _logic.bitwise_not_
    bitwise_or = _logic.bitwise_or
    bitwise_or_ = _logic.bitwise_or_
    bitwise_xor = _logic.bitwise_xor
    bitwise_xor_ = _logic.bitwise_xor_
    eq = _logic.eq
    equal = _logic.equal
    equal_ = _logic.equal_
    equal_all = _logic.equal_all
    ge = _logic.ge
    greater = _logic.greater
    greater_equal = _logic.greater_equal
    greater_equal_ = _logic.greater_equal_
    greater_than = _logic.greater_than
    greater_than_ = _logic.greater_than_
    gt = _logic.gt
    is_empty = _logic.is_empty
    is_tensor = _logic.is_tensor
    isclose = _logic.isclose
    le = _logic.le
    less = _logic.less
    less_ = _logic.less_
    less_equal = _logic.less_equal
    less_equal_ = _logic.less_equal_
    less_than = _logic.less_than
    less_than_ = _logic.less_than_
    logical_and = _logic.logical_and
    logical_and_ = _logic.logical_and_
    logical_not = _logic.logical_not
    logical_not_ = _logic.logical_not_
    logical_or = _logic.logical_or
    logical_or_ = _logic.logical_or_
    logical_xor = _logic.logical_xor
    logical_xor_ = _logic.logical_xor_
    lt = _logic.lt
    ne = _logic.ne
    not_equal = _logic.not_equal
    not_equal_ = _logic.not_equal_

    diagonal = _shapes.diagonal
    flatten = _shapes.flatten
    flatten_ = _shapes.flatten_
    moveaxis = _shapes.moveaxis
    narrow = _shapes.narrow
    permute = _shapes.permute
    reshape = _shapes.reshape
    reshape_ = _shapes.reshape_
    slice = _shapes.slice
    squeeze = _shapes.squeeze
    squeeze_ = _shapes.squeeze_
    strided_slice = _shapes.strided_slice
    t = _shapes.t
    t_ = _shapes.t_
    transpose = swapaxes = swapdims = _shapes.transpose
    transpose_ = _shapes.transpose_
    unbind = _shapes.unbind
    unflatten = _shapes.unflatten
    unsqueeze = _shapes.unsqueeze
    unsqueeze_ = _shapes.unsqueeze_
    view = _shapes.view
    view_as = _shapes.view_as

    broadcast_tensors = _joining.broadcast_tensors
    broadcast_to = _joining.broadcast_to
    chunk = _joining.chunk
    concat = _joining.concat
    expand = _joining.expand
    expand_as = _joining.expand_as
    flip = _joining.flip
    repeat_interleave = _joining.repeat_interleave
    roll = _joining.roll
    split = _joining.split
    stack = _joining.stack
    tile = _joining.tile
    unstack = _joining.unstack

    gather = _gathering.gather
    gather_nd = _gathering.gather_nd
    index_add = _gathering.index_add
    index_add_ = _gathering.index_add_
    index_fill = _gathering.index_fill
    index_fill_ = _gathering.index_fill_
    index_sample = _gathering.index_sample
    index_select = _gathering.index_select
    put_along_axis = _gathering.put_along_axis
    put_along_axis_ = _gathering.put_along_axis_
    scatter = _gathering.scatter
    scatter_ = _gathering.scatter_
    scatter_nd = _gathering.scatter_nd
    scatter_nd_add = _gathering.scatter_nd_add
    take = _gathering.take
    take_along_axis = _gathering.take_along_axis

    bernoulli_ = _refilling.bernoulli_
    cauchy_ = _refilling.cauchy_
    exponential_ = _refilling.exponential_
    geometric_ = _refilling.geometric_
    log_normal_ = _refilling.log_normal_
    multinomial = _chances.multinomial
    normal_ = _refilling.normal_
    random_ = _refilling.random_
    top_p_sampling = _chances.top_p_sampling
    uniform_ = _refilling.uniform_

    as_complex = _attributes.as_complex
    as_real = _attributes.as_real
    cast = _attributes.cast
    cast_ = _attributes.cast_
    imag = _attributes.imag
    is_complex = _attributes.is_complex
    is_floating_point = _attributes.is_floating_point
    is_integer = _attributes.is_integer
    polar = _attributes.polar
    rank = _attributes.rank
    view_as_complex = _attributes.view_as_complex
    view_as_real = _attributes.view_as_real
    real = _attributes.real

    argmax = _sorting.argmax
    argmin = _sorting.argmin
    argsort = _sorting.argsort
    masked_fill = _sorting.masked_fill
    masked_fill_ = _sorting.masked_fill_
    masked_select = _sorting.masked_select
    nonzero = _sorting.nonzero
    sort = _sorting.sort
    topk = _sorting.topk
    unique = _sorting.unique
    where = _sorting.where
    where_ = _sorting.where_

    cholesky = _decompositions.cholesky
    eig = _decompositions.eig
    eigvals = _decompositions.eigvals
    eigvalsh = _decompositions.eigvalsh
    householder_product = _decompositions.householder_product
    lu = _decompositions.lu
    lu_unpack = _decompositions.lu_unpack
    ormqr = _decompositions.ormqr
    pca_lowrank = _decompositions.pca_lowrank
    qr = _decompositions.qr
    slogdet = _decompositions.slogdet
    svd_lowrank = _decompositions.svd_lowrank
    cdist = _distances.cdist
    cond = _distances.cond
    corrcoef = _distances.corrcoef
    cov = _distances.cov
    dist = _distances.dist
    matrix_transpose = _distances.matrix_transpose
    bincount = _histograms.bincount
    histogram = _histograms.histogram
    histogram_bin_edges = _histograms.histogram_bin_edges
    histogramdd = _histograms.histogramdd
    cholesky_inverse = _solving.cholesky_inverse
    cholesky_solve = _solving.cholesky_solve
    lstsq = _solving.lstsq
    matrix_power = _solving.matrix_power
    multi_dot = _solving.multi_dot
    pinv = _solving.pinv
    solve = _solving.solve
    istft = _signals.istft
    stft = _signals.stft
    addmm = _products.addmm
    addmm_ = _products.addmm_
    bmm = _products.bmm
    cross = _products.cross
    dot = _products.dot
    inverse = _products.inverse
    kron = _products.kron
    matmul = _products.matmul
    mm = _products.mm
    mv = _products.mv
    norm = _products.norm
    outer = _products.outer
    tensordot = _einsum.tensordot

    index_put = _indexing.index_put
    index_put_ = _indexing.index_put_

    atleast_1d = _stacking.atleast_1d
    atleast_2d = _stacking.atleast_2d
    atleast_3d = _stacking.atleast_3d
    block_diag = _stacking.block_diag
    dsplit = _stacking.dsplit
    hsplit = _stacking.hsplit
    ravel = _stacking.ravel
    rot90 = _stacking.rot90
    split_with_sizes = _stacking.split_with_sizes
    tensor_split = _stacking.tensor_split
    vsplit = _stacking.vsplit

    diag_embed = _scattering.diag_embed
    diagflat = _scattering.diagflat
    diagonal_scatter = _scattering.diagonal_scatter
    fill_diagonal_tensor = _scattering.fill_diagonal_tensor
    fill_diagonal_tensor_ = _scattering.fill_diagonal_tensor_
    masked_scatter = _scattering.masked_scatter
    masked_scatter_ = _scattering.masked_scatter_
    scatter_add = _scattering.scatter_add
    scatter_add_ = _scattering.scatter_add_
    scatter_reduce = _scattering.scatter_reduce
    select_scatter = _scattering.select_scatter
    slice_scatter = _scattering.slice_scatter

    as_strided = _strides.as_strided
    resize_ = _strides.resize_
    set_ = _strides.set_
    unfold = _strides.unfold

    shard_index = _labels.shard_index
    unique_consecutive = _labels.unique_consecutive

    create_tensor = _constructors.create_tensor

    copy_ = _writing.copy_
    fill_ = _writing.fill_
    fill_diagonal_ = _writing.fill_diagonal_
    set_value = _writing.set_value
    zero_ = _writing.zero_

    repeat = _joining.repeat
    reverse = _joining.flip
    softmax = softmax
    take_along_dim = _gathering.take_along_axis
    new_empty = maker("new_empty", _creation.empty)
    new_full = new_full
    new_ones = maker("new_ones", _creation.ones)
    new_zeros = maker("new_zeros", _creation.zeros)

    bool = caster("bool", dtypes.bool_)
    byte = caster("byte", dtypes.uint8)
    char = caster("char", dtypes.int8)
    short = caster("short", dtypes.int16)
    int = caster("int", dtypes.int32)
    long = caster("long", dtypes.int64)
    half = caster("half", dtypes.float16)
    bfloat16 = caster("bfloat16", dtypes.bfloat16)
    float = caster("float", dtypes.float32)
    double = caster("double", dtypes.float64)
    cfloat = caster("cfloat", dtypes.complex64)
    cdouble = caster("cdouble", dtypes.complex128)
    uint8, int8, int16, int32, int64 = byte, char, short, int, long
    float16, float32, float64, complex64, complex128 = half, float, double, cfloat, cdouble


if not TYPE_CHECKING:  # a type checker would take any name for present
    __getattr__ = _former_homes.getter(__name__)
