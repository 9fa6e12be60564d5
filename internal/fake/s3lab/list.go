package s3lab

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"net/http"
	"strconv"

	"objpipe/internal/fake/weather"
)

// list answers ListObjects and ListObjectsV2.
func (c *Call) list() *Error {
	get := c.Query.Get
	q := ListQuery{
		Prefix: get("prefix"), Delimiter: get("delimiter"), Limit: 1000,
		StartAfter: get("start-after"), Marker: get("marker"), Token: get("continuation-token"),
	}
	if n, err := strconv.ParseUint(get("max-keys"), 10, 31); err == nil {
		q.Limit = min(int(n), q.Limit)
	}
	asked := q.Limit
	if c.Fault == weather.Short {
		q.Limit = min(q.Limit, weather.ShortPage)
	}
	c.bucket.mu.RLock()
	page, err := c.bucket.index.List(q)
	c.bucket.mu.RUnlock()
	if err != nil {
		return err
	}
	buf := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buf)
	buf.Reset()
	c.writePage(buf, page, asked)
	c.W.Header().Set("Content-Type", "application/xml")
	c.Send(http.StatusOK, buf.Bytes())
	return nil
}

func (c *Call) writePage(buf *bytes.Buffer, page Page, maxKeys int) {
	d := &c.server.dialect
	encodeKeys := c.Query.Get("encoding-type") == "url"
	encodeRest := encodeKeys && !d.EncodesOnlyKeys
	text := func(open, text, end string, encode bool) {
		buf.WriteString(open)
		if encode {
			buf.WriteString(d.EncodeKey(text))
		} else {
			_ = xml.EscapeText(buf, []byte(text))
		}
		buf.WriteString(end)
	}
	buf.WriteString(xml.Header + `<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">`)
	text("<Name>", c.Bucket, "</Name>", false)
	text("<Prefix>", c.Query.Get("prefix"), "</Prefix>", encodeRest)
	for _, o := range page.Objects {
		text("<Contents><Key>", o.Key, "</Key><LastModified>", encodeKeys)
		b := o.ModTime.AppendFormat(buf.AvailableBuffer(), xmlTime)
		b = append(append(b, "</LastModified><ETag>&quot;"...), o.ETag...)
		b = strconv.AppendInt(append(b, "&quot;</ETag><Size>"...), o.Size, 10)
		b = append(append(b, "</Size><StorageClass>"...), o.storageClass()...)
		buf.Write(append(b, "</StorageClass></Contents>"...))
	}
	for _, prefix := range page.Prefixes {
		text("<CommonPrefixes><Prefix>", prefix, "</Prefix></CommonPrefixes>", encodeRest)
	}
	if encodeRest {
		buf.WriteString("<EncodingType>url</EncodingType>")
	}
	if page.Truncated && c.Query.Get("list-type") == "2" {
		text("<NextContinuationToken>", page.NextToken, "</NextContinuationToken>", false)
	} else if page.Truncated {
		text("<NextMarker>", page.NextMarker, "</NextMarker>", encodeRest)
	}
	count := len(page.Objects)
	if !d.CountsOnlyKeys {
		count += len(page.Prefixes)
	}
	fmt.Fprintf(buf, "<KeyCount>%d</KeyCount><MaxKeys>%d</MaxKeys><IsTruncated>%t</IsTruncated></ListBucketResult>",
		count, maxKeys, page.Truncated)
}

const xmlTime = "2006-01-02T15:04:05.000Z"
