"""What PyTorch code expects of any op: errors, modes, autocast, threads and worker processes."""

import re

import pytest
import scipy.sparse
import torch
from op_table import make_matrix, random
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset

import spgrad
import spgrad.torch as st


def poisson(n, dtype=torch.float64):
    s = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n))
    return st.SparseMatrix.from_scipy(s).to(dtype)


A = poisson(4, torch.float32)
X = torch.ones(4, 2)
EDGES = torch.tensor([[0, 1], [1, 4]])


def unchecked_csr(offsets, cols):
    return torch.sparse_csr_tensor(offsets, cols, [1.0, 1.0], (2, 4), check_invariants=False)


BAD_CALLS = [
    (lambda: A @ X[:3], ValueError, "matmul: cannot multiply"),
    (lambda: A @ X.double(), TypeError, "matmul: the operands are float32 and float64"),
    (lambda: A @ X.bool(), TypeError, "matmul: an operand is torch.bool"),
    (lambda: A @ X.to(torch.float8_e5m2), TypeError, "matmul: an operand is torch.float8"),
    (lambda: A @ X.numpy(), TypeError, "matmul: an operand is a ndarray"),
    (lambda: A @ X.to_sparse(), TypeError, "only the matrix may be"),
    (lambda: A @ A, TypeError, "matmul: an operand is a SparseMatrix"),
    (lambda: A @ X[0, 0], ValueError, "matmul:"),
    (lambda: st.matmul(X, X), TypeError, "matmul: the matrix is torch.strided"),
    (lambda: st.matmul(torch.eye(4).to_sparse_bsr(2), X), TypeError, "to_sparse_csr"),
    (lambda: st.matmul(torch.eye(4).to_sparse(1), X), ValueError, "1 dense dimensions"),
    (lambda: st.matmul(unchecked_csr([0, 1, 2], [0, 4]), X), IndexError, "matmul: cols[1] is 4"),
    (lambda: st.matmul(unchecked_csr([0, 1, 9], [0, 1]), X), IndexError, "row_offsets[2] is 9"),
    (lambda: torch.func.grad(lambda x: st.matmul(x.to_sparse(), X).sum())(X.T), TypeError, "func"),
    (lambda: st.SparseMatrix.from_edge_index(EDGES, size=4), IndexError, "cols[1] is 4"),
    (lambda: st.SparseMatrix.from_edge_index(-EDGES), IndexError, "from_edge_index:"),
    (lambda: st.SparseMatrix.from_edge_index(EDGES.float()), TypeError, "the indices are"),
    (lambda: st.SparseMatrix.from_edge_index(EDGES[:1]), ValueError, "make it [2, nnz]"),
    (lambda: A.with_values(torch.ones(3)), ValueError, "with_values: the values have shape [3]"),
    (lambda: st.spmm_reduce(A, X, "amax"), ValueError, "spmm_reduce: reduce is 'amax'"),
    (lambda: st.sddmm(A, X, X), ValueError, "sddmm:"),
    (lambda: st.solve(A, X, method="qr"), ValueError, "solve: method is 'qr'"),
    (lambda: st.solve(A, X, tol=1), ValueError, "solve: there is no option 'tol'"),
    (lambda: st.solve(A * 0, X), spgrad.SolveError, "singular"),
    (lambda: st.solve(A.to(torch.half), X.half()), TypeError, "solve:"),
    (lambda: st.logdet(-A), spgrad.SolveError, "logdet:"),
    (lambda: st.eigsh(A, 5), spgrad.Error, "eigsh:"),
]  # fmt: skip


@pytest.mark.parametrize(("call", "kind", "message"), BAD_CALLS)
def test_bad_input(call, kind, message):
    with pytest.raises(kind, match=re.escape(message)) as caught:
        call()
    assert isinstance(caught.value, spgrad.Error)


def test_values_that_were_resized_are_refused():
    a = A.with_values(A.values.clone())
    a.values.resize_(3)
    with pytest.raises(spgrad.ShapeError):
        a @ X


def view_of_more(x):
    """Returns a copy that lies at an offset in its storage."""
    return torch.stack([x, x])[1]


@pytest.mark.parametrize("op", [st.matmul, st.solve])
@pytest.mark.parametrize("freed", ["values", "operand"])
def test_an_operand_whose_storage_was_freed_is_refused(op, freed):
    values, x = view_of_more(A.values), view_of_more(X)
    a = A.with_values(values)
    (values if freed == "values" else x).untyped_storage().resize_(0)
    with pytest.raises(spgrad.ShapeError, match=f"{op.__name__}: .* no memory"):
        op(a, x)


def test_a_saved_operand_whose_storage_was_freed_is_refused():
    x = view_of_more(X)
    y = poisson(4, torch.float32).requires_grad_() @ x
    x.untyped_storage().resize_(0)
    with pytest.raises(spgrad.ShapeError, match="no memory"):
        y.sum().backward()


def test_known_indices_whose_storage_was_freed_are_refused():
    offsets, cols = view_of_more(torch.arange(5)), view_of_more(torch.arange(4))
    identity = torch.sparse_csr_tensor(offsets, cols, torch.ones(4), check_invariants=True)
    assert_close(st.matmul(identity, X), X)
    offsets.untyped_storage().resize_(0)
    with pytest.raises(spgrad.ShapeError, match="no memory"):
        st.matmul(identity, X)


def test_lazy_conjugates_negations_and_zeros_are_honoured():
    a = make_matrix("csr", 4, 4, torch.complex128)
    x, dense = random(4, 2, dtype=torch.complex128), a.to_dense()
    assert_close(a @ x.conj(), dense @ x.conj())
    real = a.with_values(a.values.real)
    assert_close(real @ x.conj().imag, -dense.real @ x.imag)
    y = real @ x.real.clone().requires_grad_()
    y.sgn().sum().backward()  # whose gradient is a tensor of zeros without memory


@pytest.mark.parametrize("op", [st.matmul, st.solve])
def test_a_saved_operand_may_not_change_but_the_result_may(op):
    a, x = poisson(4).requires_grad_(), random(4, 2)
    (expected,) = torch.autograd.grad(op(a, x).sum(), a.values)
    assert_close(torch.autograd.grad(op(a, x).mul_(2).sum(), a.values)[0], 2 * expected)
    y = op(a, x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_backward_reuses_the_forward_solve():
    a, calls = poisson(20).requires_grad_(), []
    report = spgrad.SolveReport()
    u = st.solve(a, random(20), method="cg", monitor=calls.append, report=report)
    assert report.adjoint is None
    u.square().sum().backward()
    assert len(calls) == report.forward.iterations + report.adjoint.iterations


def test_gradients_survive_checkpoints_and_copied_saves():
    a, b = poisson(6).requires_grad_(), random(6)

    def loss(values):
        return st.solve(a.with_values(values), b).square().sum()

    expected = torch.autograd.grad(loss(a.values), a.values)
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda x: x):
        copied = loss(a.values)
    for found in (copied, *(checkpoint(loss, a.values, use_reentrant=False),)):
        assert_close(torch.autograd.grad(found, a.values), expected)


def test_solver_options_that_are_tensors_and_functions():
    a, b = poisson(30), random(30)
    exact, report = torch.linalg.inv(a.to_dense()), spgrad.SolveReport()
    u = st.solve(a, b, method="cg", preconditioner=lambda r: exact @ r, report=report)
    assert_close(u, exact @ b)
    assert report.forward.iterations == 1
    with pytest.raises(spgrad.ConvergenceError) as caught:
        st.solve(a, b, method="cg", max_iterations=3)
    assert_close(st.solve(a, b, method="cg", guess=caught.value.best_iterate), u)

    a.values[[0, -1]] = 1
    found = st.solve(a, b, null_space=torch.ones(30, 1).double())
    assert_close(found, torch.linalg.pinv(a.to_dense()) @ b)


def test_autocast_lowers_products_and_widens_solves():
    a = A.with_values(A.values.clone().requires_grad_())
    with torch.autocast("cpu", torch.bfloat16):
        y = a @ X
        u = st.solve(a, y)
        assert (a.to(torch.float64) @ X.double()).dtype == torch.float64
    assert y.dtype == torch.bfloat16
    assert_close(u, X)
    u.sum().backward()
    assert a.values.grad.dtype == torch.float32


def test_a_matrix_is_a_pytree_and_can_be_made_under_a_transform():
    edges = A.edge_index()
    found = torch.func.grad(lambda a: (a @ X).sum())(A)
    assert_close(found.to_dense(), 2.0 * (A.to_dense() != 0))

    def loss(values, edge_index):
        return (st.SparseMatrix.from_edge_index(edge_index, values, 4) @ X).sum()

    assert_close(torch.func.grad(loss)(A.values, edges), found.values)


def test_vectorised_jacobians():
    found = torch.autograd.functional.jacobian(lambda x: A @ x, X[:, 0], vectorize=True)
    assert_close(found, A.to_dense())


def test_a_tracer_sees_the_op():
    from torch.fx.experimental.proxy_tensor import make_fx

    assert_close(make_fx(lambda x: A @ x)(X)(3 * X), 3 * (A @ X))


def in_either_order(a, x, s):
    return a @ x, x @ a, torch.matmul(a, x), torch.mm(x, a), (s * a * s) @ x


def with_numbers(a, x, _):
    return (2 * -a * 3) @ x


@pytest.mark.parametrize("products", [in_either_order, with_numbers])
def test_compiled_operators(products):
    if products is with_numbers and torch.__version__ < "2.8":
        pytest.skip("this compiler traces an object's operators only beside a tensor")

    a, x, s = make_matrix("csr", 4, 4, torch.float64), random(4, 4), random()
    compiled = torch.compile(products, fullgraph=True, backend="eager")
    assert_close(products(a, x, s), products(a.to_dense(), x, s))
    assert_close(compiled(a, x, s), products(a, x, s))


def test_inductor_with_dynamic_shapes():
    def step(a, x):
        weights = st.softmax(st.sddmm(a, x, x.T))
        return st.solve(a, (weights.T @ x).tanh(), method="cg").square().sum()

    compiled = torch.compile(step, fullgraph=True, dynamic=True)
    for n in (5, 9):
        a, x = poisson(n).requires_grad_(), random(n, 3).requires_grad_()
        found, expected = (torch.autograd.grad(f(a, x), [a.values, x]) for f in (compiled, step))
        assert_close(found, expected)


@pytest.fixture
def restored_threads():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


def test_bits_do_not_depend_on_pytorchs_threads(restored_threads):
    a, x = poisson(20_000), random(20_000, 16)
    results = []
    for threads in (1, 2, 5):
        torch.set_num_threads(threads)
        results.append(a @ x.tanh())
    assert all(torch.equal(results[0], each) for each in results)


class Products(Dataset):
    def __init__(self):
        self.a, self.x = poisson(20_000), random(20_000, 16)

    def __len__(self):
        return 4

    def __getitem__(self, i):
        return self.a @ (i * self.x), self.a * i


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_data_loader_workers(start, restored_threads):
    torch.set_num_threads(2)
    data = Products()
    y = data.a @ data.x  # the parent's threads are running when it forks
    loader = DataLoader(data, None, num_workers=2, multiprocessing_context=start, timeout=300)
    for i, (product, matrix) in enumerate(loader):
        assert_close(product, i * y)
        assert_close(matrix @ data.x, i * y)


@pytest.mark.filterwarnings("ignore:Dynamo does not know how to trace")
@pytest.mark.parametrize(
    ("layout", "batch", "learns"),
    [(torch.sparse_csr, (), False), (torch.sparse_csr, (2,), True), (torch.sparse_coo, (), True)],
    ids=str,
)
def test_pytorchs_tensors_meet_the_compiler(layout, batch, learns):
    def step(m):
        return st.matmul(m, X.sin()).cos()

    torch.compiler.reset()
    dense = A.to_dense().expand(*batch, 4, 4).clone()
    t = dense.to_sparse(layout=layout).requires_grad_(learns)
    expected = (dense @ X.sin()).cos()
    whole = torch.compile(step, fullgraph=True, backend="aot_eager")
    assert_close(whole(st.SparseMatrix.from_torch(t)), expected)
    assert_close(torch.compile(step, backend="aot_eager")(t), expected)


def test_a_compiled_function_reads_each_pattern_that_it_is_given():
    def read(a):
        return a.edge_index(), a.T.to_dense()

    compiled = torch.compile(read, fullgraph=True, backend="aot_eager")
    for dense in (torch.eye(4), torch.eye(4).roll(1, 0), torch.ones(4, 4).triu()):
        assert_close(compiled(st.SparseMatrix.from_dense(dense)), (dense.nonzero().T, dense.T))


@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_coo])
def test_the_default_device_moves_nothing(layout):
    dense = torch.stack([A.to_dense(), A.to_dense().flip(0)])
    batch, single = dense.to_sparse(layout=layout), dense[0].to_sparse(layout=layout)
    a = st.SparseMatrix.from_torch(single)
    with torch.device("meta"):
        found = st.matmul(batch, X), a.with_values(a.values.expand(2, -1)).to_torch().to_dense()
    assert_close(found, (dense @ X, dense[0].expand(2, 4, 4)))
