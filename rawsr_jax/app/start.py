"""The `rawsr` program's entry point. It imports next to nothing before it restarts."""

from rawsr_jax.runtime.allocator import restart_with_huge_pages


def main() -> None:
    """Run the command line."""
    restart_with_huge_pages()
    from rawsr_jax.app import cli

    cli.main()
