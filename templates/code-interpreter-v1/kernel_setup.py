"""Runs at the start of each Python kernel. It leaves two names in the user's namespace, and imports
none of the large libraries, so that a new context starts quickly."""


def _airlock_install() -> None:
    import json
    import os
    import random
    import sys
    from collections.abc import Callable
    from typing import Any

    from IPython.core.formatters import BaseFormatter

    shell = globals()["get_ipython"]()

    def as_table(frame: Any) -> object:
        split = json.loads(frame.to_json(orient="split", date_format="iso", default_handler=str))
        return {str(name): [row[i] for row in split["data"]] for i, name in enumerate(frame)}

    def as_chart(figure: Any) -> object:
        from e2b_charts import chart_figure_to_dict

        return as_json(chart_figure_to_dict(figure))

    def as_json(value: object) -> object:
        def plain(each: Any) -> object:
            return each.isoformat() if hasattr(each, "isoformat") else each.tolist()

        return json.loads(json.dumps(value, default=plain), parse_constant=lambda _: None)

    def add_format(kind: str, wanted: tuple[str, ...], convert: Callable[[Any], object]) -> None:
        class Formatter(BaseFormatter):  # type: ignore[misc]
            def __call__(self, value: object) -> object:
                classes = type(value).__mro__
                names = {f"{c.__module__.partition('.')[0]}.{c.__name__}" for c in classes}
                if names.isdisjoint(wanted):
                    return usual(value) if usual else None
                try:
                    return convert(value)
                except Exception:  # the value is still shown in its other formats
                    return None

        formats = shell.display_formatter
        usual = formats.formatters.get(kind)
        formats.formatters[kind] = Formatter(parent=formats)
        formats.active_types = list(formats.formatters)

    def show_saved_images() -> None:
        images = sys.modules.get("PIL.Image")
        if not images or hasattr(images.Image.save, "is_shown"):
            return
        save = images.Image.save

        def save_and_show(image: Any, fp: object, *arguments: Any, **options: Any) -> None:
            save(image, fp, *arguments, **options)
            if isinstance(fp, str | os.PathLike):
                shell.display_pub.publish(*shell.display_formatter.format(image))

        save_and_show.__dict__["is_shown"] = True
        images.Image.save = save_and_show

    def set_variables(changes: dict[str, str | None]) -> None:
        for name, value in changes.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        # This process has been copied into another sandbox, and its generators with it.
        if "E2B_SANDBOX_ID" in changes:
            random.seed()
            if numpy := sys.modules.get("numpy.random"):
                numpy.seed()

    def warm_up() -> None:
        import pandas
        from matplotlib import pyplot

        pyplot.plot([0, 1])
        for value in (pyplot.gcf(), pandas.DataFrame({"a": [1]})):
            shell.display_formatter.format(value)
        pyplot.close("all")

    add_format("e2b/data", ("pandas.DataFrame",), as_table)
    add_format("e2b/chart", ("matplotlib.Figure",), as_chart)
    add_format("application/json", ("builtins.list", "builtins.dict"), as_json)
    shell.events.register("pre_execute", show_saved_images)
    shell.push({"_airlock_set_variables": set_variables, "_airlock_warm_up": warm_up}, False)


_airlock_install()
del _airlock_install
