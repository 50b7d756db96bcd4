"""Adding rows and tabs to a workbook, and leaving every other part of the file as it is.

Saving it through openpyxl would drop the results of formulas, text boxes, threaded comments and
more. So openpyxl only reads the teacher's file, and the additions are made in its XML.
"""

import io
import posixpath
import re
import uuid
import zipfile

from lxml import etree
from openpyxl import Workbook
from openpyxl.utils import get_column_letter

MAIN = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
RELATION = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
WORKSHEET = "application/vnd.openxmlformats-officedocument.spreadsheetml.worksheet+xml"
BOOK, LINKS, STYLES = "xl/workbook.xml", "xl/_rels/workbook.xml.rels", "xl/styles.xml"
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return NOT_IN_XML.sub("\ufffd", text)


def to_bytes(book: Workbook) -> bytes:
    book.save(out := io.BytesIO())
    return out.getvalue()


class Package:
    """The parts of an .xlsx file. Only those that were asked for are written out afresh."""

    def __init__(self, data: bytes) -> None:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            self.parts = {name: archive.read(name) for name in archive.namelist()}
        self.trees: dict[str, etree._Element] = {}

    def __getitem__(self, name: str) -> etree._Element:
        if name not in self.trees:
            parser = etree.XMLParser(resolve_entities=False)
            self.trees[name] = etree.fromstring(self.parts[name], parser)
        return self.trees[name]

    def __bytes__(self) -> bytes:
        edited = {
            name: etree.tostring(tree, xml_declaration=True, encoding="UTF-8", standalone=True)
            for name, tree in self.trees.items()
        }
        with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in (self.parts | edited).items():
                archive.writestr(name, content)
        return out.getvalue()

    def tab(self, title: str) -> etree._Element:
        (entry,) = (e for e in self[BOOK].iter(f"{MAIN}sheet") if e.get("name") == title)
        (link,) = (e for e in self[LINKS] if e.get("Id") == entry.get(f"{{{RELATION}}}id"))
        return self[posixpath.normpath(posixpath.join("/xl", link.get("Target")))[1:]]

    def add_row(self, title: str, number: int, texts: dict[int, str]) -> None:
        """Write texts, by column, into a row that has no values, though it may have formatting."""
        sheet = self.tab(title)
        row = _child(sheet.find(f"{MAIN}sheetData"), "row", str(number))
        row.attrib.pop("spans", None)
        for column, text in sorted(texts.items()):
            cell = _child(row, "c", f"{get_column_letter(column)}{number}")
            for span in sheet.iterfind(f"{MAIN}cols/{MAIN}col"):
                if int(span.get("min")) <= column <= int(span.get("max")):
                    cell.set("s", cell.get("s", span.get("style", "0")))
            if text:
                cell.set("t", "inlineStr")  # text stays text, even =1+1 or 007
                etree.SubElement(etree.SubElement(cell, f"{MAIN}is"), f"{MAIN}t").text = text
        for area in sheet.findall(f"{MAIN}dimension") + sheet.findall(f"{MAIN}autoFilter"):
            if end := re.fullmatch(r"(.+:[A-Z]+)(\d+)", area.get("ref", "")):
                area.set("ref", f"{end[1]}{max(number, int(end[2]))}")

    def add_tab(self, title: str, other: "Package") -> None:
        """Bring in the tab `title` of a workbook that openpyxl wrote, with its fonts and fills."""
        sheet, first = other.tab(title), {}
        for kind in ("fonts", "fills", "cellXfs"):
            ours, theirs = (book[STYLES].find(MAIN + kind) for book in (self, other))
            first[kind] = len(ours)
            for style in theirs if kind == "cellXfs" else ():
                for key, table in (("fontId", "fonts"), ("fillId", "fills")):
                    style.set(key, str(int(style.get(key)) + first[table]))
            ours.extend(list(theirs))
            ours.set("count", str(len(ours)))
        for tag, key in (("c", "s"), ("col", "style")):
            for styled in sheet.iterfind(f".//{MAIN}{tag}[@{key}]"):
                styled.set(key, str(int(styled.get(key)) + first["cellXfs"]))
        for view in sheet.iter(f"{MAIN}sheetView"):  # two selected tabs would share what is typed
            view.set("tabSelected", "0")

        link, tabs = f"tab{uuid.uuid4().hex}", self[BOOK].find(f"{MAIN}sheets")
        part = f"worksheets/{link}.xml"
        self.trees[f"xl/{part}"] = sheet
        number = str(max(int(tab.get("sheetId")) for tab in tabs) + 1)
        _append(tabs, "sheet", {"name": title, "sheetId": number, f"{{{RELATION}}}id": link})
        relation = {"Id": link, "Type": f"{RELATION}/worksheet", "Target": part}
        _append(self[LINKS], "Relationship", relation)
        kind_of_part = {"PartName": f"/xl/{part}", "ContentType": WORKSHEET}
        _append(self["[Content_Types].xml"], "Override", kind_of_part)


def _append(parent: etree._Element, tag: str, attributes: dict[str, str]) -> etree._Element:
    return etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, tag), attributes)


def _child(parent: etree._Element, tag: str, place: str) -> etree._Element:
    """The row "7" or the cell "B7", made if need be. Rows and cells have to stay in order."""
    for child in parent:
        if (found := child.get("r", "")) == place:
            return child
        if (len(found), found) > (len(place), place):
            child.addprevious(new := _append(parent, tag, {"r": place}))
            return new
    return _append(parent, tag, {"r": place})
