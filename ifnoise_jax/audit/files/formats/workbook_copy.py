"""A copy of a workbook with cells added to one sheet's XML.

Loading and saving through a spreadsheet library would drop charts, and the values that formulas last had.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..sheets import Edit, Sheet
from .workbooks import WorkbookSource, as_cell, column_number

_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def _parsed(archive: zipfile.ZipFile, name: str) -> Any:
    from lxml import etree

    return etree.fromstring(archive.read(name), etree.XMLParser(resolve_entities=False, huge_tree=True))


def _part_of(archive: zipfile.ZipFile, sheet_name: str) -> str:
    entry = next(
        each
        for each in _parsed(archive, "xl/workbook.xml").iter("{*}sheet")
        if each.get("name") == sheet_name
    )
    link = next(value for name, value in entry.items() if name.endswith("}id"))
    target = next(
        each.get("Target")
        for each in _parsed(archive, "xl/_rels/workbook.xml.rels")
        if each.get("Id") == link
    )
    return posixpath.normpath(posixpath.join("/xl", target))[1:]


def _cell(row: Any, reference: str, value: Any) -> Any:
    from lxml import etree

    space = row.tag.removesuffix("row")
    cell = row.makeelement(f"{space}c", r=reference)
    value = as_cell(value, reference)
    if isinstance(value, str):
        cell.set("t", "inlineStr")
        text = etree.SubElement(etree.SubElement(cell, f"{space}is"), f"{space}t")
        text.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
        text.text = _UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
    elif value is not None:
        cell.set("t", "b" if isinstance(value, bool) else "n")
        etree.SubElement(cell, f"{space}v").text = str(int(value) if isinstance(value, bool) else value)
    return cell


def _corners(reference: str) -> tuple[int, int, int, int]:
    """The first column and line, and the last."""
    corners = re.findall(r"([A-Z]+)\$?(\d+)", reference.rpartition("!")[2]) or [("A", "0")]
    left, top = corners[0]
    right, bottom = corners[-1]
    return column_number(left), int(top), column_number(right), int(bottom)


def _widened(reference: str, last: int) -> str:
    from xlsxwriter.utility import xl_col_to_name

    column = xl_col_to_name(max(last, _corners(reference)[2]))
    return re.sub(r"(?<=:)(\$?)[A-Z]+(?=\$?\d+$)", rf"\g<1>{column}", reference)


def _tables_of(archive: zipfile.ZipFile, part: str) -> dict[str, Any]:
    folder, name = posixpath.split(part)
    links = _parsed(archive, path) if (path := f"{folder}/_rels/{name}.rels") in archive.namelist() else ()
    targets = (link.get("Target") for link in links if link.get("Type").endswith("/table"))
    names = (posixpath.normpath(posixpath.join(f"/{folder}", target))[1:] for target in targets)
    return {name: _parsed(archive, name) for name in names}


def _extend_table(table: Any, header: dict[int, str], last: int) -> dict[int, str]:
    """Returns the names of its new columns, which the header's cells must hold."""
    columns = table.find("{*}tableColumns")
    taken = {column.get("name").lower() for column in columns}
    names = {}
    for place in range(_corners(table.get("ref"))[2] + 1, last + 1):
        name = header.get(place, "")
        names[place] = name if name and name.lower() not in taken else f"{name or 'column'} {place + 1}"
        number = 1 + max(int(column.get("id")) for column in columns)
        columns.append(columns.makeelement(columns[0].tag, id=str(number), name=names[place]))
    columns.set("count", str(len(columns)))
    return names


def _take_in(
    archive: zipfile.ZipFile, part: str, page: Any, source: WorkbookSource, places: dict[str, int]
) -> tuple[dict[str, Any], dict[int, str]]:
    """Widens the table or filter at the header, so that sorting moves our cells with their rows.

    Returns:
        The parts that changed, and the header's cells to write.
    """
    last = max(places.values())
    line = source.placement.header_line
    names = {place: name for name, place in (source.placement.columns | places).items()}
    tables = {
        name: each for name, each in _tables_of(archive, part).items() if _corners(each.get("ref"))[1] == line
    }
    changed = {}
    header = {}
    if tables:  # tables may not overlap, so only the last can grow
        name = max(tables, key=lambda name: _corners(tables[name].get("ref")))
        changed[name] = tables[name]
        header = _extend_table(tables[name], names, last)
    filters = [each for each in page.findall("{*}autoFilter") if _corners(each.get("ref", ""))[1] == line]
    for holder in (*changed.values(), *filters):
        for each in holder.iter("{*}table", "{*}autoFilter", "{*}sortState"):
            each.set("ref", _widened(each.get("ref"), last))
    if filters:
        changed["xl/workbook.xml"] = book = _parsed(archive, "xl/workbook.xml")
        number = str([each.get("name") for each in book.iter("{*}sheet")].index(source.sheet_name))
        for each in book.iter("{*}definedName"):
            if each.get("name") == "_xlnm._FilterDatabase" and each.get("localSheetId") == number:
                each.text = _widened(each.text, last)
    return changed, header


def annotate_workbook(path: Path, sheet: Sheet, added: Mapping[str, Sequence[Any]]) -> None:
    from lxml import etree
    from xlsxwriter.utility import xl_rowcol_to_cell

    content, sheet_name, placement = sheet.source
    places = placement.of(added)
    extra = {
        line: {places[name]: column[row] for name, column in added.items() if column[row] is not Edit.KEEP}
        for row, line in enumerate(sheet.lines)
    }
    with zipfile.ZipFile(io.BytesIO(content)) as archive, zipfile.ZipFile(path, "w") as copy:
        part = _part_of(archive, sheet_name)
        page = _parsed(archive, part)
        line = 0
        changed, header = _take_in(archive, part, page, sheet.source, places)
        extra[placement.header_line] = {place: name for name, place in places.items()} | header
        for row in page.find("{*}sheetData"):
            line = int(row.get("r", line + 1))
            cells = {}
            place = -1
            for cell in row.findall("{*}c") if line in extra else ():
                place = column_number(cell.get("r").rstrip("0123456789")) if cell.get("r") else place + 1
                cells[place] = cell
            for place, value in extra.get(line, {}).items():
                cells[place] = _cell(row, xl_rowcol_to_cell(line - 1, place), value)
            if cells:
                row.attrib.pop("spans", None)
                row[:] = [cells[place] for place in sorted(cells)]
        for extent in page.findall("{*}dimension"):
            last = max(placement.width - 1, *places.values())
            extent.set("ref", f"A1:{xl_rowcol_to_cell(line - 1, last)}")
        edited = {
            name: etree.tostring(tree, xml_declaration=True, encoding="UTF-8", standalone=True)
            for name, tree in (changed | {part: page}).items()
        }
        for member in archive.infolist():
            copy.writestr(member, edited.get(member.filename) or archive.read(member))
