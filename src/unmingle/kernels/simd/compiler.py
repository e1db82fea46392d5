"""How kernels are compiled, cached on disk and specialised."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import copy
from functools import cache, partial
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import compiler, event
from numba.core.codegen import JITCodeLibrary, get_host_cpu_features
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from unmingle.kernels import store

Function = Callable[..., Any]

# The processor that Numba compiles for, which need not be this one: `generic` has no features.
_FEATURES = numba.config.CPU_FEATURES
_FEATURES = get_host_cpu_features() if _FEATURES is None else _FEATURES
# With narrower registers than AVX-512's, sixteen lanes would spill the sums of the inner loops.
LANES = 16 if "+avx512f" in _FEATURES else 8
# NaN and infinity keep their meaning, so that checks for them work.
FASTMATH = ("contract", "nsz", "reassoc")
# Kernels allocate nothing, so they need no reference counts.
_OPTIONS = {"fastmath": set(FASTMATH), "error_model": "numpy", "_nrt": False, "no_rewrites": True}


_CACHE = store.writable(store.home() / f"{LANES}-lanes")


@contextmanager
def _own_settings() -> Iterator[None]:
    """Lend Numba this cache, and its compiler where that is switched off: lanes need it."""
    with global_compiler_lock:
        theirs = numba.config.CACHE_DIR, numba.config.DISABLE_JIT
        numba.config.CACHE_DIR, numba.config.DISABLE_JIT = str(_CACHE or ""), False
        try:
            yield
        finally:
            numba.config.CACHE_DIR, numba.config.DISABLE_JIT = theirs


class _RolledLibrary(JITCodeLibrary):
    """Unrolls only loops of constant length. Copies of the others take long, and gain nothing."""

    def add_ir_module(self, module: Any) -> None:
        hint = module.add_metadata(["llvm.loop.unroll.runtime.disable"])
        loop = ir.MDValue(module, [hint], name=str(len(module.metadata)))
        loop.operands = (loop, hint)  # LLVM wants a loop's hints to name themselves first
        for function in module.functions:
            for block in function.blocks:
                if isinstance(block.terminator, ir.Branch | ir.ConditionalBranch):
                    block.terminator.set_metadata("llvm.loop", loop)
        super().add_ir_module(module)


class _KernelLibrary(_RolledLibrary):
    """Is optimised once. Numba's other passes serve reference counts, and loops over scalars."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)

    def _get_module_for_linking(self) -> Any:
        """Nothing links to a kernel, so its names alone are saved: they load far sooner."""
        names = ir.Module()
        for each in (*self._final_module.functions, *self._final_module.global_variables):
            if each.linkage.name == "external" and not each.is_declaration:
                ir.GlobalVariable(names, ir.IntType(8), each.name).initializer = ir.IntType(8)(0)
        return binding.parse_assembly(str(names))


class _KernelCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), "kernel")
        self.state.library.enable_object_caching()
        return super().define_pipelines()


def _digest(names: object) -> str:
    return hashlib.sha256(repr(names).encode()).hexdigest()[:16]


def _locked(*names: object) -> AbstractContextManager[Any]:
    """Keep other processes out."""
    from filelock import FileLock

    return FileLock(_CACHE / f"{_digest(names)}.lock") if _CACHE else nullcontext()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    options = {"nogil": True, "no_cfunc_wrapper": True, "pipeline_class": _KernelCompiler}
    with _own_settings():
        dispatcher = numba.njit(cache=bool(_CACHE), **options, **_OPTIONS)(function)
    saved = dispatcher._cache
    compile_anyway, save_anyway = dispatcher.compile, saved.save_overload

    def compile_once(signature: Any) -> Any:
        with _own_settings():
            key = saved._index_key(signature, dispatcher.targetctx.codegen()) if _CACHE else None
            known = key and key in saved._cache_file._load_index()
            with nullcontext() if known else _locked(function.__qualname__, signature):
                return compile_anyway(signature)

    def save_alone(*arguments: Any) -> None:
        with _locked(function.__qualname__):  # or two signatures might be given one slot
            save_anyway(*arguments)

    dispatcher.compile, saved.save_overload = compile_once, save_alone
    if _CACHE:  # Numba would first load all that it can compile, which a saved kernel never uses
        saved.load_overload = saved._load_overload
    return dispatcher


class _UnoptimisedLibrary(_RolledLibrary):
    """Holds a part as LLVM source only.

    Numba would optimise and assemble a function again at each level of the call tree. Leaving
    all of that to the kernel at the top halves the time to compile.
    """

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@cache
def _compile_part(body: Function, kinds: tuple[Any, ...], inline: bool) -> Any:
    flags, target = compiler.Flags(), cpu_target.target_context
    cpu_target.options.parse_as_flags(flags, _OPTIONS | {"nopython": True})
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.forceinline = inline
    library = _UnoptimisedLibrary(target.codegen(), body.__name__)
    typing = cpu_target.typing_context
    return compiler.compile_extra(typing, target, body, kinds, None, flags, {}, library)


@cache
def _load_shared(body: Function, kinds: tuple[Any, ...]) -> Any:
    """Compile or load a part on its own, and give it a name that is the same in every process."""
    dispatcher: Any = kernel(body)
    dispatcher.compile(kinds)
    compiled = dispatcher.overloads[kinds]
    described = copy(compiled.fndesc)
    described.mangled_name = f"{body.__module__}.{body.__name__}.{_digest(kinds)}"
    address = compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name)
    binding.add_symbol(described.mangled_name, address)
    # Callers link to this, which has no code: it has them load the part before themselves.
    library = _UnoptimisedLibrary(compiled.library.codegen, body.__name__)
    library._reload_init.add(partial(_load_shared, body, kinds))
    library._get_module_for_linking = lambda: library._final_module
    return compiled._replace(fndesc=described, library=library)


def _link(name: Function, compile_for: Callable[[tuple[Any, ...]], Any]) -> Function:
    """Make kernels that call `name` run what is compiled for the types of the arguments."""

    class Template(AbstractTemplate):
        key = name

        def generic(self, kinds: Any, _: Any) -> Any:
            return compile_for(tuple(map(numba.types.unliteral, kinds))).signature

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compiled = compile_for(signature.args)
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, signature, values)

    infer_global(name, numba.types.Function(Template))
    lower_builtin(name, numba.types.VarArg(numba.types.Any))(lower)
    return name


def part(function: Function) -> Function:
    """Mark a function that only kernels call."""
    return _link(function, partial(_compile_part, function, inline=False))


def inlined(function: Function) -> Function:
    """Mark a part to copy into each caller, where its constant arguments unroll its loops."""
    return _link(function, partial(_compile_part, function, inline=True))


def shared(function: Function) -> Function:
    """Mark a large part that is compiled and saved once, however many kernels call it."""
    return _link(function, partial(_load_shared, function))


class Hook:
    """A step of a kernel whose body is chosen by the class of its first argument, a NamedTuple.

    The choice is made while compiling, so a run compiles only the variants that it uses.
    """

    def __init__(self) -> None:
        self._bodies: dict[type, Function] = {}
        self.call = _link(lambda *_: None, self._compile)

    def _compile(self, kinds: tuple[Any, ...]) -> Any:
        return _compile_part(self._bodies[kinds[0].instance_class], kinds, inline=True)

    def variant(self, owner: type) -> Callable[[Function], Function]:
        """Register the body to run for instances of `owner`."""
        return lambda body: self._bodies.setdefault(owner, body)


class _CompileNotice(event.Listener):
    """Logs once per process that kernels are being compiled."""

    said = False

    def on_start(self, happening: Any) -> None:
        if not self.said and str(happening.data["dispatcher"].__module__).startswith("unmingle."):
            self.said = True
            logging.getLogger("unmingle").info(
                "Compiling for this processor. It takes some seconds and is kept for later runs."
            )

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
