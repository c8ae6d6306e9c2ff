# What Doxygen reads in place of each header. The Doxyfile runs this on a whole file at a time.

# Move the sparse tensors' base class, with its comment, out of `detail`, which reopens after it.
s|\n((///[^\n]*\n)+template <[^\n]*\nclass SPGRAD_API SparseTensor \{\n(( [^\n]*)?\n)*\};)|}\n\1 namespace detail {|
s|detail::SparseTensor<|SparseTensor<|g

# Users derive from no class, so protected members are hidden too.
s|\n protected:|\n private:|g

# Constraints lose their private namespace, as in `template <DenseExpression E>`.
s/detail::(eigen|dlpack):://g

# The comment that opens a header becomes the description of that file.
s|^// |/// @file\n/// |
:next_line
s|^((///[^\n]*\n)+)//([ \n])|\1///\3|
t next_line
